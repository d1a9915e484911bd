import pytest

from portact_actions import PlotAction

CELLS = ["</script><b id=x>", "<!--<script>", "<img src=x.png>", 'a & b\'s "c"']
ROWS = [{"</title><b id=x>": cell, "</script><b id=x>": n + 1} for n, cell in enumerate(CELLS)]


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a page with no network. It must then ask for nothing else, and raise no error."""
    context = browser.new_context(offline=True, timezone_id="America/New_York")
    page, file, troubles = context.new_page(), tmp_path / "chart.html", []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("request", lambda request: request.url == file.as_uri() or troubles.append(request.url))

    def show(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        page.wait_for_selector(".role-mark path", state="attached")
        return page

    yield show
    context.close()
    assert troubles == []


def labels(page):
    return page.locator(".role-axis-label text").all_text_contents()


def test_cell_text_stays_text_in_labels_and_tooltips(opened):
    page = opened(PlotAction().execute("", ROWS, "html").output_value)
    assert set(CELLS) <= set(labels(page))
    page.locator(".role-mark path").nth(2).hover()
    assert CELLS[2] in page.locator("#vg-tooltip-element").inner_text()
    assert page.locator("#x, img").count() == 0
    assert page.title() == "</script><b id=x> by </title><b id=x>"


@pytest.mark.slow
def test_cell_text_stays_text_in_the_page_that_altair_writes(opened):
    chart = PlotAction().execute("", ROWS).output_value
    page = opened(chart.to_html(inline=True, embed_options={"renderer": "svg"}))
    assert set(CELLS) <= set(labels(page))
    assert page.locator("#x, img").count() == 0


@pytest.mark.slow
def test_a_column_called_image_loads_no_picture(opened):
    page = opened(PlotAction().execute("", [{"image": "x.png", "v": 1}], "html").output_value)
    page.locator(".role-mark path").hover()
    assert "x.png" in page.locator("#vg-tooltip-element").inner_text()
    assert page.locator("img").count() == 0


@pytest.mark.slow
def test_dates_do_not_move_with_the_time_zone(opened):
    rows = [{"day": f"{year}-01-01", "v": 1} for year in (2020, 2021)]
    assert labels(opened(PlotAction().execute("", rows, "html").output_value))[:2] == ["2020", "2021"]
