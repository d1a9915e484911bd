"""Reading a document, finding its server, and choosing and naming its operations."""

import copy
import gzip
import json
import subprocess
import sys

import pytest

from portact import DefinitionError, MissingExtra, Toolkit
from portact.tools.openapi import source
from tests.openapi.rig import api, reply

YAML = """\
openapi: 3.0
x-common: &common {in: query, required: false}
paths:
  /lamps:
    get:
      operationId: lamps
      parameters:
        - {<<: *common, name: on, schema: {type: string, enum: [on, off, NO, 12:30, 010, 1_000, =]}}
        - {<<: *common, name: 200, schema: {type: string, default: 2020-08-27, description: Café}}
        - {<<: *common, name: most, schema: {type: number, maximum: 1e3, default: ~, deprecated: True}}
      responses: {200: {description: Fine}}
"""


def names(spec, **options):
    return [action.name for action in Toolkit.from_openapi(spec, **options)]


def listing(*operations):
    """A document from `(route, id, *tags)`."""
    paths = {}
    for route, operation_id, *tags in operations:
        method, path = route.split()
        paths.setdefault(path, {})[method.lower()] = {"operationId": operation_id, "tags": tags}
    return {"openapi": "3.1.0", "paths": paths}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_has_the_values_of_json(tmp_path, encoding):
    (tmp_path / "api.yaml").write_text(YAML, encoding, newline="\r\n")
    assert Toolkit.from_openapi(tmp_path / "api.yaml")["lamps"].parameters["properties"] == {
        "on": {"type": "string", "enum": ["on", "off", "NO", "12:30", "010", "1_000", "="]},
        "200": {"type": "string", "default": "2020-08-27", "description": "Café"},
        "most": {"type": "number", "maximum": 1000, "default": None, "deprecated": True},
    }


def test_json_with_a_byte_order_mark_and_gzipped(tmp_path):
    (tmp_path / "api.json.gz").write_bytes(gzip.compress(json.dumps(api()).encode("utf-8-sig")))
    assert names(str(tmp_path / "api.json.gz")) == ["op"]


def test_a_dict_is_left_as_it_was():
    spec = api("GET /a", {"name": "a", "in": "query", "schema": {"enum": ["a"], "nullable": True}})
    before = copy.deepcopy(spec)
    Toolkit.from_openapi(spec).as_openai_tools()
    assert spec == before


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"openapi": "3.0.0",}', "line 1 column 21"),
        ("a.yaml", "a: [\nb", "line 3"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "constructor"),
        ("a.yaml", ALIASES, "limit of 20,000,000 values"),
        ("a.yaml", "a: " + "[" * 201, "limit of 200 levels"),
        ("a.json.gz", "{}", "Not a gzipped file"),
        ("a.yaml", "<html></html>", "no OpenAPI document"),
        ("a.yaml", "swagger: 1.2", "version '1.2'"),
        ("a.yaml", "openapi: 3.1.0\npaths: [a]", "'paths' is no object"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_used(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(DefinitionError, match=message):
        Toolkit.from_openapi(tmp_path / name)


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("missing.yaml", {}, "No such file"),
        (YAML, {}, "text of a document"),
        (5, {}, "Give a dict, a path or a URL"),
        (api(), {"base_url": "example.com"}, "http or https URL"),
        (api(), {"base_url": "http://me:pw@127.0.0.1"}, "Give credentials as auth"),
        (api(), {"timout": 5}, "Did you mean 'timeout'"),
        (api(), {"include": ["opp"]}, "Did you mean 'op'"),
        (api(), {"include": ["x*"]}, "matches no operation"),
        (api(), {"exclude": ["DELETE /things"]}, "matches no operation"),
        (api(), {"exclude": [5]}, "exclude holds 5"),
    ],
    ids=range(10),
)
def test_mistakes(spec, options, message):
    with pytest.raises(DefinitionError, match=message):
        Toolkit.from_openapi(spec, **options)


@pytest.mark.parametrize(
    ("root", "target"),
    [
        ({}, "/things"),
        ({"servers": [{"url": "v2"}]}, "/docs/v2/things"),
        ({"version": "2.0", "basePath": "/v1"}, "/v1/things"),
    ],
)
def test_a_relative_server_is_found_from_the_documents_url(server, root, target):
    spec = api(version=root.get("version", "3.0.0"), root=root)
    server.answers(reply(302, b"", location="/docs/spec"), reply(200, spec), reply())
    assert Toolkit.from_openapi(f"{server.url}/old", headers={"X-Key": "k"}).invoke("op").ok
    assert [(seen.target, seen.headers["x-key"]) for seen in server.seen[1:]] == [
        ("/docs/spec", None),
        (target, "k"),
    ]


def test_a_url_that_cannot_be_used(server, monkeypatch):
    server.answers(reply(401), reply(200, api()))
    with pytest.raises(DefinitionError, match="HTTP 401") as raised:
        Toolkit.from_openapi(f"{server.url}/spec?token=made-up-token")
    assert "made-up-token" not in str(raised.value)
    monkeypatch.setattr(source, "MAX_DOCUMENT_BYTES", 10)
    with pytest.raises(DefinitionError, match="limit of 10 bytes"):
        Toolkit.from_openapi(server.url)


@pytest.mark.parametrize(
    ("root", "url"),
    [
        ({"servers": [{"url": "//api.test"}]}, "https://api.test"),
        ({"servers": [{"url": "api.test:8443/v1"}]}, "https://api.test:8443/v1"),
        (
            {"servers": [{"url": "http://a.test:{port}", "variables": {"port": {"default": 81}}}]},
            "http://a.test:81",
        ),
        ({"servers": [{"url": "https://{tenant}.test"}]}, ""),
        ({"servers": [{"url": "/v1"}]}, ""),
        ({"servers": [{"url": "file:///etc"}]}, ""),
        ({"openapi": "2.0", "host": "a.test", "schemes": ["http", "https"]}, "https://a.test/"),
        ({"openapi": "2.0", "host": "a.test", "basePath": "/v1", "schemes": ["http"]}, "http://a.test/v1"),
        ({"openapi": "2.0", "basePath": "/v1"}, ""),
    ],
)
def test_the_server_of_a_document(root, url):
    assert Toolkit.from_openapi(api(root=root))["op"].server == url


def test_with_no_server_a_call_says_what_is_missing(caplog):
    assert "must give base_url" in Toolkit.from_openapi(api()).invoke("op").text
    assert "without base_url" in caplog.text


def test_fixed_sets_a_servers_variable(server):
    spec = api(root={"servers": [{"url": server.url + "/{area}", "variables": {"area": {"default": "eu"}}}]})
    assert Toolkit.from_openapi(spec, fixed={"area": "us"}).invoke("op").ok
    assert server.seen[0].target == "/us/things"


@pytest.mark.parametrize("servers", ["other", "faulty"])
def test_base_url_replaces_every_server(server, other_server, servers):
    spec = api(servers=[{"url": other_server.url}] if servers == "other" else 5)
    assert Toolkit.from_openapi(spec, base_url=f"{server.url}/v2/?version=3").invoke("op").ok
    assert (server.seen[0].target, other_server.seen) == ("/v2/things?version=3", [])


def test_names():
    long = "deleteAdmissionregistration{}CollectionValidatingAdmissionPolicyBinding"
    spec = listing(
        ("GET /a", "repos/get-content"),
        ("GET /b", "repos_get_content"),
        ("GET /c", "getPetById"),
        ("PUT /c", "getPetById"),
        ("GET /pets/{pet-id}", None),
        ("GET /e", "créer élément"),
        ("GET /f", "查询"),
        ("GET /g", "import"),
        ("GET /h", long.format("V1alpha1")),
        ("GET /i", "x" * 70),
    )
    assert names(spec) == [
        *("repos_get_content_2", "repos_get_content", "getPetById", "getPetById_2", "get_pets_by_pet_id"),
        *("creer_element", "get_f", "import_"),
        *("deleteAdmissionV1alpha1CollectioValidatinAdmissionPolicyBinding", "x" * 63),
    ]
    assert names(spec, include=["repos/get-content"]) == ["repos_get_content_2"]


@pytest.mark.parametrize(
    ("include", "exclude", "chosen"),
    [
        (["issues/*"], None, "issues_list issues_close"),
        ("admin", None, "issues_close wipe"),
        (["get /issues", "wipe"], None, "issues_list wipe"),
        (["* /a[0]"], None, "wipe"),
        (None, ["DELETE *", "HEAD *"], "issues_list issues_close"),
        (["admin"], ["issues_close"], "wipe"),
        ([], None, ""),
    ],
)
def test_include_and_exclude(include, exclude, chosen):
    spec = listing(
        ("GET /issues", "issues/list"),
        ("POST /issues", "issues/close", "admin"),
        ("DELETE /a[0]", "wipe", "admin"),
    )
    assert names(spec, include=include, exclude=exclude) == chosen.split()


def test_the_method_decides_which_options_are_safe():
    spec = listing(*((f"{method} /a", method) for method in ("GET", "PUT", "DELETE", "POST", "PATCH")))
    toolkit = Toolkit.from_openapi(spec, retries=2, cache_ttl=9)
    assert [(each.read_only, each.idempotent, each.retries, each.cache_ttl) for each in toolkit] == [
        (True, False, 2, 9),
        *[(False, True, 2, None)] * 2,
        *[(False, False, 0, None)] * 2,
    ]


def test_the_description():
    action = Toolkit.from_openapi(api(summary="List things", description="Newest first.", deprecated=True))[
        "op"
    ]
    assert action.description == "List things\n\nNewest first.\n\nDeprecated.\n\nGET /things"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "portact.tools.openapi.load", None)
    with pytest.raises(MissingExtra, match="'openapi' extra"):
        Toolkit.from_openapi(api())


@pytest.mark.slow
def test_a_toolkit_alone_loads_neither_httpx_nor_yaml():
    code = "import sys, portact; portact.Toolkit([]); assert not {'httpx', 'yaml'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
