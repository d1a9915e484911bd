"""Eight published documents, and the shared wire cases."""

import runpy

import pytest
from jsonschema import Draft202012Validator

from portact import Toolkit
from portact.schema.names import is_legal

pytestmark = pytest.mark.slow

OPERATIONS = {"discord.json": 242, "gitea.json": 346, "github.json": 1234, "kubernetes.json": 845}
OPERATIONS |= {"petstore.yaml": 19, "slack.json": 174, "stripe.json": 452, "twilio.json": 195}


@pytest.fixture
def published(shared, server):
    def load(name, **options):
        return Toolkit.from_openapi(shared / f"data/openapi/{name}.gz", base_url=server.url, **options)

    return load


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_becomes_a_tool_that_exports(published, name):
    toolkit = published(name)
    assert (len(toolkit.as_openai_tools()), toolkit.skipped) == (OPERATIONS[name], {})
    assert all(is_legal(action.name) for action in toolkit)
    for action in list(toolkit)[::25]:  # Checking all against the meta-schema takes a minute.
        Draft202012Validator.check_schema(action.parameters)


def test_calls_of_published_operations(published, server):
    github = published("github.json", include=["repos/get-content"], fixed={"owner": "o"})
    assert github.invoke("repos_get_content", {"repo": "r", "path": "docs/a b.md"}).ok
    stripe = published("stripe.json", include=["PostCustomers"], auth="made-up")
    assert stripe.invoke("PostCustomers", {"metadata": {"a": "b"}, "expand": ["sources"]}).ok
    slack = published("slack.json", include=["chat_postMessage"], auth="made-up", fixed={"token": None})
    assert slack.invoke("chat_postMessage", {"channel": "C1", "text": "Hi"}).ok
    kubernetes = published("kubernetes.json", include=["patchCoreV1Node"])
    assert kubernetes.invoke("patchCoreV1Node", {"name": "n", "spec": {"unschedulable": True}}).ok
    assert [(seen.line, seen.content) for seen in server.seen] == [
        ("GET /repos/o/r/contents/docs/a%20b.md", b""),
        ("POST /v1/customers", b"expand%5B%5D=sources&metadata%5Ba%5D=b"),
        ("POST /chat.postMessage", b"channel=C1&text=Hi"),
        ("PATCH /api/v1/nodes/n", b'{"spec":{"unschedulable":true}}'),
    ]
    assert server.seen[3].headers["content-type"] == "application/merge-patch+json"


def test_the_wire_cases(shared):
    def argument(given):
        name, _, place = given.partition("@")
        return name if place in ("", "path") else f"{place}_{name}".removesuffix("_")

    def importer(spec, base_url):
        def call(operation_id, arguments):
            (action,) = Toolkit.from_openapi(spec, base_url=base_url, include=[operation_id])
            output = action.invoke({argument(name): value for name, value in arguments.items()})
            if not output.ok:
                raise RuntimeError(output.text)
            return output.output_value

        return call

    faults = runpy.run_path(str(shared / "cases/lib/wire_cases.py"))["run"](importer)
    assert faults and not any(faults.values()), faults
