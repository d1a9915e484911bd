"""What a newcomer gets wrong first, and whether the message names the remedy."""

import pytest

from portact import DefinitionError, Toolkit, action

SHOP = {"name": "shop", "in": "query", "schema": {"type": "string"}}
SPEC = {"openapi": "3.1.0", "paths": {"/orders": {"delete": {"operationId": "clear", "parameters": [SHOP]}}}}


def load(**options):
    return Toolkit.from_openapi(SPEC, base_url="http://127.0.0.1:1", **options)


def test_the_page_that_shows_a_document_is_not_taken_for_it(tmp_path):
    page = tmp_path / "docs"
    page.write_text("\n<!DOCTYPE html>\n<script>url: '/openapi.json'</script>")
    with pytest.raises(DefinitionError, match=r"a web page or XML\. Give the JSON or YAML itself"):
        Toolkit.from_openapi(page)


@pytest.mark.parametrize(
    "options",
    [
        {"auth": lambda deps: deps.token},
        {"headers": lambda deps: {"X-Shop": deps["shop"]}},
        {"fixed": {"shop": lambda deps: deps.shop}},
    ],
)
def test_a_function_of_deps_that_gets_none_asks_for_them(options):
    assert "must pass them" in load(**options).invoke("clear").text
    assert "must pass them" not in load(**options).invoke("clear", deps=7).text


def test_an_object_among_the_tools_is_sent_to_from_object():
    class Reports:
        @action
        def count(self):
            """Count the orders."""

    with pytest.raises(DefinitionError, match=r"use Toolkit\.from_object"):
        Toolkit([*load(), Reports()])
