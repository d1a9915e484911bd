"""The example chat in a real browser, started as `make chat` starts it."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from examples.chat.model import script
from portact.testing import Reply, ScriptedModel, call, say

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>bold</b>"
PATIENCE_SECONDS = 120


class Server:
    """Starts the chat again and again, on one port and one database."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self.log = f"http://127.0.0.1:{port}/", folder / "server.log"
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith(("CHAT_", "OPENAI_"))}
        self._environment |= {"CHAT_PORT": str(port), "CHAT_DATABASE": str(folder / "chat.db")}

    @contextmanager
    def running(self, **settings):
        command, root = [sys.executable, "-m", "examples.chat"], Path(__file__).parents[2]
        with self.log.open("w") as log:
            process = subprocess.Popen(
                command, cwd=root, env=self._environment | settings, stdout=log, stderr=log
            )
        try:
            give_up = time.monotonic() + PATIENCE_SECONDS
            while "Uvicorn running on http://127.0.0.1" not in self.log.read_text():
                assert process.poll() is None and time.monotonic() < give_up, self.log.read_text()
                time.sleep(0.1)
            yield
        finally:
            process.kill()
            process.wait()


@pytest.fixture
def server(tmp_path):
    return Server(tmp_path)


@pytest.fixture
def page(browser, server):
    """A page that must raise no error, and ask no other server for anything."""
    with browser.new_context() as context:
        page, troubles = context.new_page(), []
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda request: request.url.startswith(server.url) or troubles.append(request.url))
        yield page
    assert troubles == []


def settle(page):
    page.wait_for_selector("#log[aria-busy=false]")


def send(page, text):
    settle(page)
    page.get_by_label("Message").fill(text)
    press(page, "Send")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    settle(page)


def last(page, kind="assistant"):
    return page.locator(f"#log > .{kind}").last


def test_a_conversation_outlives_its_server_its_framework_and_its_model(page, server):
    with server.running():
        assert "scripted model" in server.log.read_text()
        page.goto(server.url)
        send(page, "Where is order 42?")
        expect(page.locator("#about")).to_contain_text("SQLite, with a scripted model")
        expect(last(page)).to_contain_text("Order 42 is in Lyon")
        send(page, "Refund it")
        page.reload()
        settle(page)
        expect(last(page, "approval")).to_contain_text("refund order · number 42")

        page.get_by_label("Shop").select_option("garden")
        send(page, "Where is order 42?")
        expect(last(page)).to_contain_text("Order 42 is in Ghent")
        assert page.locator(".user").count() == 1 and page.locator(".approval").count() == 0
        page.get_by_label("Shop").select_option("books")
        settle(page)

    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("The connection was lost")

    with server.running():
        page.reload()
        settle(page)
        page.evaluate(
            "const log = document.getElementById('log'); window.seen = '';"
            "new MutationObserver(() => seen += log.textContent)"
            ".observe(log, {childList: true, subtree: true})"
        )
        press(page, "Approve")
        expect(last(page)).to_contain_text("Order 42 is refunded")
        assert "Asking the bank" in page.evaluate("seen") and page.locator(".approval").count() == 0

    with ScriptedModel(script) as model:
        settings = {"CHAT_MODEL": "gpt-4o", "OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "unused"}
        with server.running(CHAT_FRAMEWORK="langchain", **settings):
            page.reload()
            send(page, "Where is it now?")
            expect(page.locator("#about")).to_contain_text("LangChain")
            expect(last(page)).to_contain_text("Order 42 is in Lyon")
            results = [each["content"] for each in model.requests[0].messages if each["role"] == "tool"]
            assert [text.split(":")[0] for text in results] == ["Order 42 is in Lyon", "Order 42 is refunded"]

            check_markup_stays_text(page, model)
            check_a_reload_finishes_the_request(page, model)
            check_the_fallback_says_what_was_done(page, model)


def check_markup_stays_text(page, model):
    model.play([call("track_order", number=MARKUP), say(MARKUP)])
    send(page, MARKUP)
    expect(last(page, "user")).to_have_text(MARKUP)
    expect(last(page)).to_have_text(MARKUP)
    expect(last(page, "tool").locator("summary")).to_contain_text("<b>bold</b>")
    expect(last(page, "tool").locator("div")).to_contain_text("<b>bold</b>")
    assert page.locator("img, b").count() == 0 and page.title() == "Support chat"


def check_a_reload_finishes_the_request(page, model):
    model.play(script)
    send(page, "Refund order 6")
    model.play([Reply(delay=PATIENCE_SECONDS)])
    page.get_by_role("button", name="Approve").click()
    expect(last(page, "progress")).to_contain_text("Done", timeout=25_000)
    while not model.requests:
        page.wait_for_timeout(50)
    model.play(script)
    page.reload()
    settle(page)
    expect(last(page)).to_contain_text("Order 6 is refunded")  # A second refund would say "earlier".


def check_the_fallback_says_what_was_done(page, model):
    model.play(script)
    send(page, "Refund order 7")
    model.play([Reply(status=503, text="A secret of the provider's.")])
    press(page, "Approve")
    expect(last(page, "fallback")).to_contain_text("This was done: - the refund of order 7")
    send(page, "Where is order 8?")
    expect(last(page, "fallback")).to_contain_text("Order 8 is in Turin")
    send(page, "Where is order 0?")
    expect(last(page, "fallback")).to_have_text("There is no order 0.")
    assert "secret" not in page.content()
