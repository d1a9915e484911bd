"""The suite itself: it fails a faulty adapter, and holds a harness to its gaps."""

from unittest import SkipTest

import pytest

from portact.testing.conformance import Cases, Conformance, case
from portact_adapters.langchain.harness import LangChainHarness


class Unchecked(LangChainHarness):
    """An adapter that hands the model's arguments straight to the function."""

    def agent(self, actions, endpoint):
        tools = [self.own_schema_tool(a.name, a.description, a.parameters, a.execute) for a in actions]
        return self.build(tools, endpoint)


def suite(harness, base=Conformance, **gaps):
    harness.gaps = gaps
    return type("Suite", (base,), {"harness": harness})()


def test_faulty_adapter_fails():
    with pytest.raises(AssertionError, match="Quai 4"):
        suite(Unchecked()).test_function_gets_what_its_annotations_say()


def test_declared_gap_is_skipped_with_its_reason():
    gapped = suite(Unchecked(), function_gets_what_its_annotations_say="it converts nothing")
    with pytest.raises(SkipTest, match="it converts nothing"):
        gapped.test_function_gets_what_its_annotations_say_async()


def test_gap_that_passes_is_a_failure():
    with pytest.raises(AssertionError, match="Take it out"):
        suite(LangChainHarness(), text_is_never_decoded="stale").test_text_is_never_decoded()


def test_gap_must_name_a_case():
    with pytest.raises(AssertionError, match="name no case: misspelt"):
        suite(LangChainHarness(), misspelt="why").test_gaps_name_cases()


def test_own_case_runs_sync_and_async():
    seen = []

    class Mine(Cases):
        @case
        def asks(self, trial):
            seen.append((trial.is_async, trial.run([]).query))

    mine = suite(LangChainHarness(), Mine)
    mine.test_asks()
    mine.test_asks_async()
    assert seen == [(False, "Use the tools."), (True, "Use the tools.")]
