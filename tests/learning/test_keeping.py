"""Files, stores, bounds and forgetting."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from portact import DefinitionError, LearnedRouter, SafeReactAgent
from portact.agents.learning import shared_log
from portact.stores import MemoryStore, SQLiteStore, StoreUnavailable
from tests.learning import shop

pytestmark = pytest.mark.slow

NEW = "Where is the parcel of Hugo Rossi?"


def worker(store, **options):
    return LearnedRouter(shop.ACTIONS, 0.9, store=store, **options)


def runs_of(router):
    return sum(route.runs for route in router.routes())


def test_a_file_gives_the_same_router_and_holds_no_result(learned, tmp_path):
    learned.run(NEW)
    learned.save(tmp_path / "routes.json")
    text = (tmp_path / "routes.json").read_text()
    assert json.loads(text)["version"] == 1 and "PK-" not in text and "Lyon" not in text
    loaded = LearnedRouter.load(tmp_path / "routes.json", shop.ACTIONS)
    assert loaded.routes() == learned.routes() and loaded.run(NEW).output == shop.answer_for("Hugo Rossi")
    with pytest.raises(DefinitionError, match="same scope"):
        LearnedRouter.load(tmp_path / "routes.json", shop.ACTIONS, scope=str)


def test_a_changed_or_missing_tool_drops_its_routes(learned, tmp_path):
    learned.save(tmp_path / "routes.json")
    for last in ([shop.track.with_options(description="Say where a parcel was sent from.")], []):
        loaded = LearnedRouter.load(tmp_path / "routes.json", [*shop.ACTIONS[:2], *last])
        assert loaded.routes() == [] and loaded.match(NEW) is None


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-50], "holds no learned routes"),
        (lambda text: text.replace('"version":1', '"version":2'), "version 1, not 2"),
        (lambda text: text.replace('"stop":7', '"stop":70'), "outside the question"),
    ],
)
def test_a_damaged_file_is_refused(learned, tmp_path, damage, message):
    learned.save(path := tmp_path / "routes.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(DefinitionError, match=message):
        LearnedRouter.load(path, shop.ACTIONS)


def test_forgetting(learned):
    assert (learned.forget("nothing"), learned.forget(containing="ada moss")) == (0, 1)
    assert runs_of(learned) == 9 and learned.match(NEW)
    assert learned.forget(learned.routes()[0]) == 9 and learned.match(NEW) is None
    assert shop.teach(learned).forget("track") == 10 and shop.teach(learned).forget() == 10


@pytest.mark.parametrize("store", [None, MemoryStore()])
def test_what_is_kept_is_bounded(store):
    router = shop.teach(worker(store, max_runs=12), 30)
    assert 9 <= runs_of(router) <= 12 and router.match(NEW)
    assert store is None or runs_of(worker(store)) == runs_of(router)


def test_workers_share_what_they_learn_and_forget(tmp_path):
    first, second = (worker(SQLiteStore(tmp_path / "shop.db")) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        list(pool.map(shop.teach, [first, second]))
    assert runs_of(first) == 20 and first.routes() == second.routes()
    assert runs_of(worker(SQLiteStore(tmp_path / "shop.db"), name="other")) == 0
    assert second.forget() == 20 and first.match(NEW) is None
    assert runs_of(shop.teach(first, 2)) == runs_of(second) == 2


def test_a_new_worker_answers_its_first_question_as_a_fallback():
    shop.teach(worker(store := MemoryStore()))
    assert worker(store).run(NEW).learned


def test_a_forgotten_question_leaves_the_store():
    router = shop.teach(worker(store := MemoryStore()))
    assert "Ada Moss" in str(vars(store))
    router.forget(containing="Ada Moss")
    assert "Ada Moss" not in str(vars(store)) and runs_of(worker(store)) == 9


def test_a_file_seeds_a_store_once(learned, tmp_path):
    learned.save(tmp_path / "routes.json")
    store = MemoryStore()
    shop.teach(LearnedRouter.load(tmp_path / "routes.json", shop.ACTIONS, store=store), 1)
    assert runs_of(LearnedRouter.load(tmp_path / "routes.json", shop.ACTIONS, store=store)) == 11


def test_an_old_log_is_written_afresh_before_it_expires(monkeypatch):
    router = shop.teach(worker(store := MemoryStore()))
    entries, now = len(store._kept), shared_log.time.time()
    monkeypatch.setattr(shared_log.time, "time", lambda: now + shared_log.TTL * 0.6)
    shop.teach(router, 1)
    assert len(store._kept) < entries and runs_of(worker(store)) == 11


class Down(MemoryStore):
    def get(self, key):
        raise StoreUnavailable("It is down.")


def test_without_its_store_a_worker_learns_alone_but_cannot_forget():
    router = shop.teach(worker(Down(), max_runs=12), 14)
    assert SafeReactAgent(shop.agent, learn=router).run(NEW).learned and runs_of(router) <= 12
    with pytest.raises(StoreUnavailable):
        router.forget()


def test_many_threads_teach_one_router():
    router = LearnedRouter(shop.ACTIONS, 0.9)
    safe, queries = SafeReactAgent(shop.agent, learn=router), shop.questions(40)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(safe.run, queries))
    assert [result.output for result in results] == [
        shop.answer_for(shop.name_in(query)) for query in queries
    ]
    assert runs_of(router) == sum(not result.learned for result in results)
