"""Workers that share their runs through each kind of store, and forget them there."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from portact import DefinitionError, LearnedRouter, SafeReactAgent
from portact.agents.learning import shared_log
from portact.agents.learning.knowledge import Knowledge
from portact.stores import MemoryStore, SQLiteStore, StoreUnavailable
from tests.learning import shop
from tests.learning.test_keeping import NEW, runs_of, worker

pytestmark = pytest.mark.slow


class Failing(MemoryStore):
    """A store whose operations in `failing` raise."""

    failing = ()

    def get(self, key):
        self._check("get")
        return super().get(key)

    def delete(self, key):
        self._check("delete")
        super().delete(key)

    def _check(self, operation):
        if operation in self.failing:
            raise StoreUnavailable("It is down.")


def test_workers_that_learn_trim_and_forget_at_once_end_alike(store):
    workers = [worker(store, max_runs=16) for _ in range(3)]

    def work(router):
        shop.teach(router, 9).forget(containing="Ada Moss")

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, workers))
    newcomer = worker(store, max_runs=16)
    assert all(each.routes() == newcomer.routes() for each in workers) and newcomer.match(NEW)
    assert newcomer.forget(containing="Ada Moss") == 0


def test_forgetting_reaches_scopes_that_this_worker_has_not_met(store):
    first = worker(store, scope=str)
    for tenant in "abcde":
        shop.teach(first, 2, deps=tenant)
    assert worker(store, scope=str).forget(containing="Ada Moss") == 5
    assert [route.runs for route in first.routes()] == [1] * 5


def test_workers_go_on_while_redis_is_down_and_share_again_after(own_redis):
    first, second = (worker(own_redis.store(prefix="shop")) for _ in range(2))
    shop.teach(first)
    own_redis.kill()
    assert SafeReactAgent(shop.agent, learn=shop.teach(first, 1)).run(NEW).learned
    own_redis.start()
    assert second.run(NEW).learned and second.forget() == 10 and first.routes() == []


def test_forgetting_reaches_runs_of_an_action_that_has_changed():
    shop.teach(worker(store := MemoryStore()))
    changed = [*shop.ACTIONS[:2], shop.track.with_options(description="Track.")]
    assert LearnedRouter(changed, store=store).forget(containing="Ada Moss") == 1
    assert "Ada Moss" not in str(vars(store)) and runs_of(worker(store)) == 9


def test_forgetting_reaches_a_run_that_a_worker_learned_alone():
    store = Failing()
    store.failing = ["get"]
    alone = shop.teach(worker(store), 2)
    store.failing = []
    worker(store).forget(containing="Ada Moss")
    assert "Ada Moss" not in str(alone.routes())


def test_forgetting_that_was_cut_short_can_be_done_again():
    router = shop.teach(worker(store := Failing()))
    store.failing = ["delete"]
    with pytest.raises(StoreUnavailable):
        router.forget(containing="Ada Moss")
    store.failing = []
    router.forget(containing="Ada Moss")
    assert "Ada Moss" not in str(vars(store))


def test_a_worker_serves_no_forgotten_route_while_it_learns_the_rest_again(monkeypatch):
    first, served = shop.teach(worker(store := MemoryStore())), []
    first.learn("Hello", [])
    worker(store).forget("track")
    monkeypatch.setattr(
        Knowledge, "learn", lambda *_: served.append(first._scopes.memory(None)._knowledge.routes)
    )
    first.flush()
    assert served == [{}]


def test_a_file_does_not_bring_back_what_was_forgotten(learned, tmp_path):
    learned.save(path := tmp_path / "routes.json")
    store = MemoryStore()
    assert LearnedRouter.load(path, shop.ACTIONS, store=store).forget() == 10
    assert LearnedRouter.load(path, shop.ACTIONS, store=store).routes() == []


def test_a_worker_does_not_bring_back_a_log_that_has_expired():
    router = shop.teach(worker(store := MemoryStore()))
    for key in list(store._kept):
        store.delete(key)
    assert runs_of(shop.teach(router, 1)) == runs_of(worker(store)) == 1


def test_forgetting_by_text_reads_the_answers_too_and_takes_no_empty_text(learned):
    learned.learn(NEW, shop.calls_for("Hugo Rossi"), answer=f"Dear Zoe: {shop.answer_for('Hugo Rossi')}")
    assert learned.forget(containing="zoe") == 1
    with pytest.raises(DefinitionError, match="containing"):
        learned.forget(containing="")


@pytest.mark.parametrize("entry", ["text", {"replaces": False, "examples": [{"query": 7}]}])
def test_a_damaged_entry_is_passed_over(entry):
    shop.teach(worker(store := MemoryStore()))
    store.set(next(key for key in store._kept if key.endswith(":3")), entry, 60)
    assert runs_of(worker(store)) == 9


@pytest.mark.parametrize("head", ["text", {"version": 1}, {"version": shared_log.VERSION + 1}])
def test_a_log_that_cannot_be_read_is_left_alone(head):
    shop.teach(worker(store := MemoryStore()), 1)
    store.set(key := min(store._kept, key=len), head, 60)
    assert runs_of(shop.teach(worker(store), 2)) == 2 and store.get(key) == head


def test_a_file_cannot_hide_an_action_from_the_checks(learned, tmp_path):
    learned.save(path := tmp_path / "routes.json")
    content = json.loads(path.read_text())
    del content["scopes"][0]["examples"][0]["tools"]["track"]
    path.write_text(json.dumps(content))
    with pytest.raises(DefinitionError, match="holds no learned routes"):
        LearnedRouter.load(path, shop.ACTIONS)


def test_a_run_with_broken_text_does_not_keep_the_others_from_being_saved(learned, tmp_path):
    learned.learn(NEW, shop.calls_for("Hugo Rossi"), answer=shop.answer_for("Hugo Rossi") + "\ud800")
    learned.save(path := tmp_path / "routes.json")
    assert runs_of(LearnedRouter.load(path, shop.ACTIONS)) == 10


@pytest.mark.skipif(os.name == "nt", reason="It needs POSIX permissions.")
def test_a_private_file_stays_private(learned, tmp_path):
    (path := tmp_path / "routes.json").touch(0o600)
    learned.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_serves_and_shares(tmp_path):
    router = shop.teach(worker(SQLiteStore(tmp_path / "shop.db")))
    safe = SafeReactAgent(shop.agent, learn=router)
    assert safe.run(NEW).learned
    if (child := os.fork()) == 0:
        served = []
        try:
            served += [safe.run(query).learned for query in (NEW, "Find the box of Ada Moss")]
            router.flush()
        finally:
            os._exit(served != [True, False])
    assert os.waitpid(child, 0)[1] == 0 and runs_of(router) == 11
