import asyncio
import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest

from portact import BaseAction, DefinitionError, Toolkit, action
from portact.search.english import stem
from portact.search.index import TextIndex
from portact.search.terms import terms


def nothing(**arguments):
    return None


def described(**descriptions):
    return Toolkit(BaseAction.from_schema(name, text, {}, nothing) for name, text in descriptions.items())


def names(actions):
    return [each.name for each in actions]


SHOP = described(
    get_order="Read an order.",
    cancel_order="Cancel an order that has not shipped.",
    listInvoicesByID="Show them all.",
    forecast="Tomorrow's weather in a city.",
)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("please stop my cancelled orders", "cancel_order"),
        ("invoice", "listInvoicesByID"),
        ("FORECASTING", "forecast"),
        ("wheather", "forecast"),
        ("get_order", "get_order"),
    ],
)
def test_finds_other_forms_of_a_word(query, first):
    assert SHOP.search(query)[0].name == first


@pytest.mark.parametrize("query", ["", "  ", "the of and", "xylophone", "?!", "\ud800"])
def test_a_query_that_matches_nothing_gives_nothing(query):
    assert SHOP.search(query) == Toolkit([]).search(query) == []


def test_limit_and_order():
    assert names(SHOP.search("cancel an order")) == ["cancel_order", "get_order"]
    assert names(SHOP.search("cancel an order", limit=1)) == ["cancel_order"]
    assert names(described(zed="Twin.", abe="Twin.").search("twin")) == ["zed", "abe"]


def test_an_exact_name_comes_first_even_if_it_is_a_stop_word():
    assert names(described(other="Tell me.", me="The user.").search("me")) == ["me"]


def test_a_summary_is_not_drowned_by_the_text_after_it():
    notes = "Branches, topics and visibility have rules. " * 30
    kit = described(
        first="Update the hook secret of a repository.", second=f"Update a repository.\n\n{notes}"
    )
    assert names(kit.search("update a repository")) == ["second", "first"]


def test_a_rare_spelling_does_not_beat_the_common_word():
    common = {f"other_{n}": "Work with a repository and its many settings." for n in range(20)}
    kit = described(misspelt="A repositry.", right="A repository.", **common)
    assert names(kit.search("repository", 1)) == ["right"]


def test_a_title_that_is_all_in_the_query_beats_longer_ones():
    kit = described(list_pull_request_stacks="List pull request stacks.", pulls_list="List pull requests.")
    assert names(kit.search("list pull requests", 1)) == ["pulls_list"]


def test_parameters_count():
    @action
    def convert(amount: float, unit: Literal["furlong", "parsec"]):
        """Change a measure.

        Args:
            amount: A distance.
        """

    for query in "parsecs", "distance", "unit":
        assert (SHOP + Toolkit([convert])).search(query) == [convert]


@pytest.mark.parametrize(
    ("query", "wanted", "other"),
    [
        ("帮我查一下北京的天气", "查询城市天气预报", "取消一个订单"),
        ("注文をキャンセルしたい", "注文をキャンセルします", "天気予報を取得します"),
        ("주문을 취소해 주세요", "주문 취소", "날씨 조회"),
        ("อยากยกเลิกคำสั่งซื้อ", "ยกเลิกคำสั่งซื้อของลูกค้า", "พยากรณ์อากาศ"),
        ("отмени мои заказы", "Отменить заказ", "Прогноз погоды"),
        ("ΠΑΡΑΓΓΕΛΙΑ", "Ακύρωση παραγγελίας", "Πρόγνωση καιρού"),
        ("मौसम कैसा है", "मौसम की जानकारी", "मासिक बिल"),
        ("الطلب", "إلغاء طَلَب", "حالة الجو"),
        ("הזמנה", "ביטול ההזמנה", "מזג אוויר"),
        ("meteo", "Prévisions météo", "Annuler une commande"),
        ("Bestellungen", "Eine Bestellung stornieren", "Das Wetter"),
        ("STRASSE", "Eine Straße finden", "Das Wetter"),
        ("ｓｑｌ", "运行SQL查询", "取消一个订单"),  # noqa: RUF001
    ],
)
def test_any_script(query, wanted, other):
    assert names(described(other=other, wanted=wanted).search(query, 1)) == ["wanted"]


def test_identifiers_are_split():
    assert terms("getHTTPStatus/listURLs user_id v2") == terms("get http status list url user id v 2")
    assert terms("получитьЗаказ№7") == ["получить", "заказ", "no", "7"]


@pytest.mark.parametrize(
    "forms",
    [
        "create creates created creating",
        "city cities",
        "ship shipped shipping shipment",
        "calculate calculator calculations",
        "address addresses",
        "status statuses",
        "use used uses using",
        "assist assistant assistance",
        "hobby hobbies",
    ],
)
def test_the_forms_of_a_word_share_a_stem(forms):
    assert len(set(map(stem, forms.split()))) == 1


@pytest.mark.parametrize("words", ["new news", "bus business", "play plan"])
def test_other_words_keep_other_stems(words):
    assert len(set(map(stem, words.split()))) == 2


def test_the_index_ranks_any_texts():
    tables = TextIndex([("people", "name, invoice"), ("invoices", "total"), ("rain", "")], weights=(2, 1))
    assert tables.rank("unpaid invoices") == [1, 0]


class Topics:
    """An embedding by hand, with one dimension for weather and one for orders."""

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return [["weather" in text or "umbrella" in text, "order" in text] for text in texts]


def test_an_embedding_finds_what_shares_no_word_and_is_made_once():
    kit, topics = Toolkit(SHOP), Topics()
    assert kit.search("umbrella") == []
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: kit.search("umbrella", 1, embed=topics.embed), range(4)))
    assert list(map(names, found)) == [["forecast"]] * 4
    assert len(topics.texts) == len(kit) + 4
    assert names(kit.search("cancel order", 2, embed=topics.embed)) == ["cancel_order", "get_order"]


def test_an_embedding_may_be_async():
    async def embed(texts):
        return Topics().embed(texts)

    output = asyncio.run(SHOP.searchable(limit=1, embed=embed).ainvoke("search_tools", {"query": "umbrella"}))
    assert [each["name"] for each in output.output_value] == ["forecast"]


@pytest.mark.parametrize(
    "embed",
    [
        lambda texts: [1.0, 2.0],
        lambda texts: None,
        lambda texts: [[1.0]],
        lambda texts: [[float("nan")] for _ in texts],
        lambda texts: [[1.0] * len(text) for text in texts],
        "all-MiniLM-L6-v2",
    ],
)
def test_a_faulty_embedding_is_named(embed):
    with pytest.raises(DefinitionError, match=r"^embed "):
        SHOP.search("order", embed=embed)


@pytest.mark.parametrize(("query", "limit"), [(None, 5), ("order", 0), ("order", "5")])
def test_bad_arguments_are_refused(query, limit):
    with pytest.raises(DefinitionError, match=r"^(query|limit) is"):
        SHOP.search(query, limit)


def test_a_toolkit_that_has_searched_can_be_copied_and_pickled():
    SHOP.search("order")
    for other in copy.deepcopy(SHOP), pickle.loads(pickle.dumps(SHOP)):
        assert other.search("weather") == [other["forecast"]]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "least"), [("bfcl", 0.93), ("toole", 0.70)])
def test_recall_at_five(shared, name, least):
    folder = shared / "data/search" / name
    tools = json.loads((folder / "tools.json").read_text())
    kit = Toolkit(
        BaseAction.from_schema(t["name"], t["description"], t["parameters"], nothing) for t in tools
    )
    queries = list(map(json.loads, (folder / "queries.jsonl").read_text().splitlines()))
    shares = [len({*names(kit.search(q["query"]))} & {*q["gold"]}) / len(q["gold"]) for q in queries]
    assert sum(shares) / len(shares) >= least
