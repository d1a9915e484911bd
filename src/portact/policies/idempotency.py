"""The `idempotency_key` option: calls with the same key have their side effect only once.

A key is marked in the store before its call starts. So even after a crash, a later call finds the mark.

The ledger (`guard/ledger.py`) also prevents repeats, but within one request and with no set-up, and it lets
an agent repeat its own call on purpose. This policy applies only to an action that names a key, and stops a
deliberate repeat too. With a store, it holds across requests and workers.
"""

from __future__ import annotations

from contextlib import suppress
from weakref import WeakKeyDictionary

from portact.calls.arguments.parameters import Parameters
from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput, fields_of, with_stable_handle
from portact.calls.spec import ActionSpec
from portact.errors import DefinitionError
from portact.log import logger
from portact.policies.cleanup import after_call_ends
from portact.policies.namespace import KeyNamespace
from portact.policies.option_functions import CallFunction, call_function
from portact.policies.stored_outputs import Entry, StoredOutputs, as_output, new_seed
from portact.run.run import Run
from portact.stores.base import Store, StoreUnavailable
from portact.stores.keys import NotData
from portact.stores.leases import Lease
from portact.stores.marks import KEPT_SECONDS, Mark, is_mark
from portact.stores.memory import MemoryStore
from portact.stores.operations import finish_store_op, run_store_op
from portact.stores.repairs import repair
from portact.text.rendering import render

_stores_of_runs: WeakKeyDictionary[Run, Store] = WeakKeyDictionary()


class Idempotency:
    """Gives a second call with the same key the result of the first.

    Attributes:
        key_of: Gives the idempotency key of a call, or `None` if it has none.
    """

    def __init__(self, namespace: KeyNamespace, action: ActionSpec, parameters: Parameters) -> None:
        self.key_of = _key_function(action, parameters)
        self._namespace, self._outputs = namespace, StoredOutputs(action.execute)

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        if (given := self.key_of(call)) is None:
            return await proceed()
        name, store = call.action.name, self._store_for(call)
        claim = _Claim(call, store, self._keys(call, given), self._outputs)
        try:
            earlier = await claim.acquire()
        except StoreUnavailable as error:
            logger.warning("%r did not run, as its key cannot be checked: %s", name, error)
            return call.failure(f"{name} did not run, as its key cannot be checked. Try again later.")
        if earlier is not None:
            return earlier
        try:
            return with_stable_handle(await proceed(), claim.seed)
        finally:
            await after_call_ends(call, store, claim.record_outcome)

    def _keys(self, call: Call, given: object) -> list[str]:
        """The key to write under, and then that of store format 1 if it differs."""
        try:
            keys = [self._namespace.key("once", call.scope, given)]
        except NotData as error:
            raise TypeError(
                f"idempotency_key gave a {error.kind}, which is not data. Give text or numbers."
            ) from None
        if call.scope is None:
            with suppress(NotData):
                keys.append(self._namespace.version_1_key("once", given))
        return list(dict.fromkeys(keys))

    def _store_for(self, call: Call) -> Store:
        """Unless the user has given a store, each request starts with no keys."""
        if self._namespace.has_explicit_store or call.run is None:
            return self._namespace.store
        return _stores_of_runs.setdefault(call.run.lineage()[-1], MemoryStore())


class _Claim:
    """One call's hold on its key: a mark that says that it started, and a lease that says that it runs.

    Attributes:
        seed: That of the entry which will hold the call's result.
    """

    def __init__(self, call: Call, store: Store, keys: list[str], outputs: StoredOutputs) -> None:
        self.seed = new_seed()
        self._call, self._store, self._outputs = call, store, outputs
        self._key, *self._older_keys = keys
        self._lease = Lease(store, f"{self._key}:running")
        self._mark = Mark(store, self._key)

    async def acquire(self) -> ActionOutput | None:
        """What became of an earlier call with the key. If there was none, mark the key and return `None`."""
        call, store = self._call, self._store
        result = await self._lease.acquire_or_get_result(self._stored_result, call.wait, call.max_wait)
        if result is not None:
            return result
        if not self._lease.is_held:
            return call.unknown(f"{call.action.name} is still running for this key")
        earlier = await run_store_op(
            store, call.wait, self._place_mark, undo=self._withdraw, always_undo=True
        )
        if earlier is None:
            return None
        await finish_store_op(store, call.wait, self._lease.release)
        return self._replayed(*earlier)

    def record_outcome(self) -> None:
        """Replace the mark by the result, or remove it if nothing took effect. Otherwise it stays."""
        if self._call.outcome == "not_done":
            self._withdraw()
            return
        try:
            if (result := self._call.result) is not None:
                self._keep(result)
        except StoreUnavailable as error:
            logger.warning("The outcome of %r could not be recorded: %s", self._call.action.name, error)
        finally:
            self._lease.release()

    def _stored_result(self) -> ActionOutput | None:
        entry = self._store.get(self._key)
        return None if entry is None or is_mark(entry) else self._replayed(self._key, entry)

    def _place_mark(self) -> tuple[str, Entry] | None:
        """Mark the key. If an earlier call stands in the way, return its key and its entry instead."""
        for key in self._older_keys:
            if (entry := self._store.get(key)) is not None and not self._may_repeat(entry):
                return key, entry
        entry = self._mark.place()
        return None if entry is None or self._may_repeat(entry) else (self._key, entry)

    def _may_repeat(self, entry: Entry) -> bool:
        return is_mark(entry) and self._call.action.idempotent

    def _withdraw(self) -> None:
        """Free the key, as the call took no effect. If the store is down, do so once it is back."""
        mark, lease = self._mark, self._lease

        def free_key() -> None:
            mark.withdraw()
            lease.release()  # Last, so that a call which waits for the key does not find the mark.

        lease.stop_renewing()
        repair(self._store, free_key, KEPT_SECONDS)

    def _keep(self, result: ActionOutput) -> None:
        try:
            self._outputs.write(self._store, self._key, result, self.seed, KEPT_SECONDS)
        except TypeError:  # The effect must be recorded all the same, and a model needs only its text.
            entry = {**fields_of(result), "seed": self.seed}
            if self._store.remote:
                entry["output_value"] = render(result.output_value)
            self._store.set(self._key, entry, KEPT_SECONDS)

    def _replayed(self, key: str, entry: Entry) -> ActionOutput:
        name = self._call.action.name
        if is_mark(entry):
            logger.warning(
                "An earlier call of %r left no outcome. If it took no effect, free it with store.delete(%r).",
                name,
                key,
            )
            return self._call.unknown(f"{name} was interrupted for this key")
        try:
            return self._outputs.read(self._store, key, entry)
        except TypeError:
            return as_output(key, entry)


def _key_function(action: ActionSpec, parameters: Parameters) -> CallFunction:
    key = action.idempotency_key
    if not isinstance(key, str):
        return call_function(action, "idempotency_key", parameters)
    if not parameters.keywords:
        raise DefinitionError(f"idempotency_key is {key!r}, but there are no parameters. Add that parameter.")
    if key not in parameters.keywords:
        raise DefinitionError(f"idempotency_key is {key!r}. Name one of: {', '.join(parameters.keywords)}.")
    return lambda call: call.arguments.get(key)
