"""What a call puts on the wire."""

import pytest

from portact import ActionOutput, DefinitionError, Media, Toolkit
from tests.openapi.rig import (
    FILE,
    FLAG,
    FORM,
    INTEGER,
    JSON,
    MULTIPART,
    TEXT,
    TEXTS,
    api,
    parameter,
    record,
    shared,
    takes,
)

LIST, OBJECT = ["x", "y z"], {"r": 1, "on": True}


@pytest.mark.parametrize(
    ("style", "explode", "value", "path"),
    [
        (None, None, "a b/c?%", "a%20b%2Fc%3F%25"),
        ("simple", False, ["a,b", "c"], "a%2Cb,c"),
        ("simple", False, OBJECT, "r,1,on,true"),
        ("simple", True, OBJECT, "r=1,on=true"),
        ("label", False, 0, ".0"),
        ("label", False, LIST, ".x,y%20z"),
        ("label", True, LIST, ".x.y%20z"),
        ("label", True, OBJECT, ".r=1.on=true"),
        ("matrix", False, False, ";v=false"),
        ("matrix", False, LIST, ";v=x,y%20z"),
        ("matrix", True, LIST, ";v=x;v=y%20z"),
        ("matrix", False, OBJECT, ";v=r,1,on,true"),
        ("matrix", True, OBJECT, ";r=1;on=true"),
    ],
)
def test_path_styles(server, style, explode, value, path):
    spec = api("GET /things/{v}", parameter("v", "path", {}, style=style, explode=explode))
    assert server.sent(spec, {"v": value}).target == f"/things/{path}"


@pytest.mark.parametrize(
    ("how", "value", "query"),
    [
        ({}, "a&b=c+é#", "v=a%26b%3Dc%2B%C3%A9%23"),
        ({}, "", "v="),
        ({}, None, ""),
        ({}, [], ""),
        ({}, LIST, "v=x&v=y%20z"),
        ({}, {"r": [1, 2], "gone": None}, "r=1&r=2"),
        ({"explode": False}, ["a,b", "c"], "v=a%2Cb,c"),
        ({"explode": False}, OBJECT, "v=r,1,on,true"),
        ({"explode": False}, [], ""),
        ({"style": "spaceDelimited"}, ["x", "y"], "v=x%20y"),
        ({"style": "pipeDelimited"}, OBJECT, "v=r%7C1%7Con%7Ctrue"),
        ({"style": "pipeDelimited", "explode": True}, ["x", "y"], "v=x&v=y"),
        ({"allowReserved": True}, "a/b:c&d#e", "v=a/b:c%26d%23e"),
        ({"content": {JSON: {"schema": {}}}}, "x", "v=%22x%22"),
    ],
)
def test_query_styles(server, how, value, query):
    spec = api("GET /things", parameter("v", schema={}, **how))
    assert server.sent(spec, {"v": value}).target.partition("?")[2] == query


def test_a_deep_object_nests(server):
    value = {"a": {"b": 1}, "tags": ["x", "y"], "rows": [{"n": 1}, {"n": 2}], "gone": None}
    seen = server.sent(api("GET /things", parameter("v", schema={}, style="deepObject")), {"v": value})
    assert seen.query == "v[a][b]=1&v[tags][]=x&v[tags][]=y&v[rows][0][n]=1&v[rows][1][n]=2"


def test_headers_and_cookies(server):
    spec = api(
        "GET /things",
        parameter("X-Size", "header", {}, explode=True),
        parameter("X-Filter", "header", None, content={JSON: {"schema": {}}}),
        parameter("X-Name", "header"),
        parameter("theme", "cookie"),
        parameter("ids", "cookie", TEXTS, explode=False),
    )
    values = {"X-Size": OBJECT, "X-Filter": [1], "X-Name": " Zoë ", "theme": "a; admin=1", "ids": ["1", "2"]}
    headers = server.sent(spec, values).headers
    assert (headers["x-size"], headers["x-filter"]) == ("r=1,on=true", "[1]")
    assert headers["x-name"].encode("latin-1").decode() == "Zoë"
    assert headers["cookie"] == "theme=a%3B%20admin=1; ids=1,2"


def test_a_whole_number_is_sent_for_an_integer_and_no_default_is_sent(server):
    limit = parameter("limit", schema={**INTEGER, "default": 9})
    spec = takes(
        record(n=INTEGER, x={"type": "number"}), parameters=[parameter("page", schema=INTEGER), limit]
    )
    seen = server.sent(spec, {"page": 2.0, "n": 3.0, "x": 4.0})
    assert (seen.query, seen.content) == ("page=2", b'{"n":3,"x":4.0}')


@pytest.mark.parametrize("value", ["", ".", "..", "a/../b", "..\\b", "..;x", "/", [], None])
def test_a_path_value_cannot_leave_its_segment(server, value):
    assert "path" in server.refusal(api("GET /things/{v}/tags", parameter("v", "path", {})), {"v": value})


@pytest.mark.parametrize("how", [{}, {"x-multi-segment": True}])
def test_a_slash_cannot_reach_another_operation_even_an_excluded_one(server, how):
    spec = api("GET /things/{id}", parameter("id", "path", **how))
    spec["paths"]["/things/{id}/secrets"] = {"get": {"operationId": "secrets"}}
    assert "another operation" in server.refusal(spec, {"id": "7/secrets"}, exclude=["secrets"])
    seen = server.sent(spec, {"id": "docs/a b"}, exclude=["secrets"])
    assert seen.target == ("/things/docs/a%20b" if how else "/things/docs%2Fa%20b")


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("/a/{x}.json", "/a/1.json"),
        ("/é/{x}:run", "/%C3%A9/1:run"),
        ("/{x}?acl#Second", "/1?acl"),
        ("@127.0.0.1/{x}", "/@127.0.0.1/1"),
    ],
)
def test_odd_paths_with_a_variable_that_is_not_declared(server, path, target):
    assert server.sent(api(f"GET {path}"), {"x": "1"}).target == target


def test_values_that_cannot_be_sent(server):
    spec = api("GET /things", parameter("X-Note", "header"), parameter("q"))
    assert "line break" in server.refusal(spec, {"X-Note": "a\r\nHost: b"})
    assert "too long" in server.refusal(spec, {"q": "x" * 70_000})
    assert "colour" in server.refusal(spec, {"colour": "red"})


def test_the_model_cannot_set_the_headers_of_the_protocol(server):
    names = ["Host", "Content-Length", "authorization", "Cookie", "Accept", "X-Tenant"]
    spec = api("GET /things", *(parameter(name, "header", required=True) for name in names))
    assert server.action(spec, headers={"x-tenant": "a"}).parameters["properties"] == {}


def test_names_on_a_clash(server):
    parameters = [parameter("id"), parameter("id", "path"), parameter("body_id")]
    spec = takes(record(id=TEXT), route="PUT /things/{id}", parameters=parameters)
    seen = server.sent(spec, {"id": "p", "query_id": "q", "body_id": "own", "body_body_id": "b"})
    assert (seen.line, seen.json) == ("PUT /things/p?id=q&body_id=own", {"id": "b"})
    whole = server.sent(takes(TEXTS, parameters=[parameter("body")]), {"body": "q", "body_body": ["b"]})
    assert (whole.query, whole.json) == ("body=q", ["b"])


def test_an_optional_body_has_its_rules_only_if_it_is_sent(server):
    spec = takes(
        record("name", name=TEXT, age=INTEGER), required=False, parameters=[parameter("dry", schema=FLAG)]
    )
    seen = server.sent(spec, {"dry": True})
    assert (seen.content, seen.headers["content-type"]) == (b"", None)
    assert "name" in server.refusal(spec, {"age": 3})
    assert server.sent(spec, {"name": "n", "age": None}).json == {"name": "n"}


def test_an_empty_body(server):
    assert server.sent(takes(record(name=TEXT))).content == b"{}"
    assert server.sent(takes(record(), FORM, route="GET /things")).headers["content-type"] is None
    assert server.sent(takes(TEXTS, required=False)).content == b""
    assert server.sent(takes(record(name=TEXT), MULTIPART)).content == b""


def test_undeclared_fields_are_sent_only_where_the_document_allows_them(server):
    assert "nmae" in server.refusal(takes(record(name=TEXT)), {"nmae": "n"})
    spec = takes({**record(name=TEXT), "additionalProperties": INTEGER}, parameters=[parameter("q")])
    assert server.sent(spec, {"q": "x", "name": "n", "more": 1}).json == {"name": "n", "more": 1}
    assert "more" in server.refusal(spec, {"more": "text"})
    assert server.sent(takes({"type": "object"}), {"any": [None]}).json == {"any": [None]}
    assert server.sent(takes(None, FORM), {"any": 1}).content == b"any=1"


def test_a_union_of_objects_offers_every_field(server):
    kinds = [record("id", "url", id=TEXT, url=TEXT), record("id", "path", id=INTEGER, path=TEXT)]
    spec = takes({"oneOf": kinds})
    assert server.sent(spec, {"id": 1, "path": "p"}).json == {"id": 1, "path": "p"}
    assert "one of: url; path" in server.refusal(spec, {"id": 1})
    assert server.sent(takes({"oneOf": [kinds[0], TEXTS]}), {"body": ["a"]}).json == ["a"]


def test_all_of_joins_the_rules_of_a_field(server):
    base = record(size={**INTEGER, "minimum": 1}, box=record(w=INTEGER))
    more = record("size", size={"maximum": 5, "description": "Small."}, box=record("w"))
    spec = takes({"allOf": [shared("Base"), more]}, schemas={"Base": base})
    size = server.action(spec).parameters["properties"]["size"]
    assert size == {"type": "integer", "minimum": 1, "maximum": 5, "description": "Small."}
    assert "box.w" in server.refusal(spec, {"size": 2, "box": {}})


def test_a_form(server):
    encoding = {"ids": {"explode": False}, "meta": {"style": "deepObject"}, "raw": {"contentType": JSON}}
    fields = record(
        to=TEXT, tags=TEXTS, box={}, ids=TEXTS, meta={}, raw=TEXTS, end={**TEXT, "nullable": True}
    )
    values = {"to": "+1 2", "tags": ["a", "b"], "box": {"w": 1}, "ids": ["1", "2"], "meta": {"k": "v"}}
    seen = server.sent(takes(fields, FORM, encoding=encoding), values | {"raw": ["r"], "end": None})
    assert seen.headers["content-type"] == FORM
    assert seen.content.decode().split("&") == [
        *("to=%2B1%202", "tags=a", "tags=b", "box=%7B%22w%22%3A1%7D"),
        *("ids=1,2", "meta%5Bk%5D=v", "raw=%5B%22r%22%5D", "end="),
    ]


def test_multipart_takes_text_media_and_handles_but_never_reads_a_path(server):
    def download() -> ActionOutput:
        return ActionOutput("download", b"\xff\x00")

    handle = Toolkit([download]).invoke("download").text.split('"')[1]
    newer = {"type": "string", "contentMediaType": "application/octet-stream"}
    fields = record(doc=FILE, files={"type": "array", "items": newer}, box={}, ids=TEXTS, raw=TEXTS)
    encoding = {
        "doc": {"contentType": "text/csv, text/plain"},
        "ids": {"explode": False},
        "raw": {"contentType": JSON},
    }
    files = [handle, Media(b"\x89PNG", "image/png", "a.png")]
    values = {"doc": __file__, "files": files, "box": {"w": 1}, "ids": ["1", "2"], "raw": ["r"]}
    assert server.sent(takes(fields, MULTIPART, encoding=encoding), values).parts == [
        ("doc", "doc", "text/csv", __file__.encode()),
        ("files", "files", "application/octet-stream", b"\xff\x00"),
        ("files", "a.png", "image/png", b"\x89PNG"),
        ("box", None, JSON, b'{"w":1}'),
        ("ids", None, None, b"1,2"),
        ("raw", None, JSON, b'["r"]'),
    ]


@pytest.mark.parametrize(
    ("offered", "schema", "arguments", "media_type", "content"),
    [
        (["application/xml", FORM, JSON], record(a=TEXT), {"a": "b"}, JSON, b'{"a":"b"}'),
        (["*/*"], record(a=TEXT), {"a": "b"}, JSON, b'{"a":"b"}'),
        (["application/json-patch+json", "application/merge-patch+json"], {"type": "object"}, {"a": 1},
         "application/merge-patch+json", b'{"a":1}'),
        (["application/vnd.x+json;v=2"], TEXT, {"body": "é"}, "application/vnd.x+json;v=2", '"é"'.encode()),
        (["application/xml"], record(a=TEXT), {"body": "<a/>"}, "application/xml", b"<a/>"),
        (["text/*"], INTEGER, {"body": 5}, "text/plain; charset=utf-8", b"5"),
        (["text/csv; charset=latin-1"], TEXT, {"body": "é"}, "text/csv; charset=utf-8", "é".encode()),
        (["*/*"], FILE, {"body": b"\xff"}, "application/octet-stream", b"\xff"),
        (["image/png"], None, {"body": Media(b"\x89", "image/png")}, "image/png", b"\x89"),
    ],
)  # fmt: skip
def test_media_types(server, offered, schema, arguments, media_type, content):
    body = {"description": "What to keep.", "content": {name: {"schema": schema} for name in offered}}
    seen = server.sent(api("POST /things", requestBody=body), arguments)
    assert (seen.headers["content-type"], seen.content) == (media_type, content)


def test_the_applications_content_type_does_not_break_a_form(server):
    headers = {"Content-Type": "application/vnd.api+json"}
    assert server.sent(takes(record()), headers=headers).headers["content-type"] == "application/vnd.api+json"
    seen = server.sent(takes(record(a=TEXT), MULTIPART), {"a": "b"}, headers=headers)
    assert seen.parts == [("a", None, None, b"b")]


@pytest.mark.parametrize(
    ("offered", "accept"),
    [([], "*/*"), (["text/xml", JSON], JSON), (["text/csv", "image/png"], "text/csv, image/png")],
)
def test_accept(server, offered, accept):
    responses = {200: {"content": dict.fromkeys(offered)}, 404: {"content": {"application/problem+json": {}}}}
    assert server.sent(api(responses=responses)).headers["accept"] == accept


@pytest.mark.parametrize(
    ("collection_format", "query"),
    [(None, "v=a,b"), ("ssv", "v=a b"), ("tsv", "v=a\tb"), ("pipes", "v=a|b"), ("multi", "v=a&v=b")],
)
def test_swaggers_collection_formats(server, collection_format, query):
    listed = {"name": "v", "in": "query", **TEXTS, "collectionFormat": collection_format}
    assert server.sent(api("GET /things", listed, version="2.0"), {"v": ["a", "b"]}).query == query


def test_swaggers_bodies(server):
    name = {"name": "name", "in": "formData", "required": True, **TEXT}
    form = api("POST /things", name, version="2.0", root={"consumes": [JSON], "produces": "text/csv"})
    seen = server.sent(form, {"name": "n"})
    assert (seen.content, seen.headers["accept"]) == (b"name=n", "text/csv")
    assert "name" in server.refusal(form)
    upload = api("POST /things", {"name": "doc", "in": "formData", "type": "file"}, version="2.0")
    assert server.sent(upload, {"doc": "hi"}).parts == [("doc", "doc", "application/octet-stream", b"hi")]
    body = parameter("thing", "body", record(due={**TEXT, "x-nullable": True}))
    assert server.sent(api("POST /things", body, version="2.0"), {"due": None}).json == {"due": None}


def test_fixed_values_are_hidden_and_sent_wherever_the_name_stands(server):
    parameters = [parameter("tenant", "path"), parameter("X-Version", "header"), parameter("debug")]
    spec = takes(record("tenant", tenant=TEXT, n=INTEGER), route="POST /{tenant}", parameters=parameters)
    fixed = {"tenant": lambda deps: deps["tenant"], "x-version": 2, "debug": None}
    action = server.action(spec, fixed=fixed)
    assert list(action.parameters["properties"]) == ["n"]
    assert action.invoke({"n": 1}, deps={"tenant": "a"}).ok
    (seen,) = server.seen
    assert (seen.target, seen.headers["x-version"], seen.json) == ("/a", "2", {"tenant": "a", "n": 1})


def test_the_model_cannot_overrule_a_fixed_value(server):
    fixed = {"tenant": "a"}
    spread = api("GET /things", parameter("tenant"), parameter("filter", schema={"type": "object"}))
    open_body = takes({**record(tenant=TEXT), "additionalProperties": True})
    form = takes(record(tenant=TEXT, more={}), FORM, encoding={"more": {"explode": True}})
    assert "tenant" in server.refusal(spread, {"tenant": "b"}, fixed=fixed)
    assert "set by the application" in server.refusal(spread, {"filter": {"tenant[]": "b"}}, fixed=fixed)
    assert "set by the application" in server.refusal(open_body, {"tenant": "b"}, fixed=fixed)
    assert "set by the application" in server.refusal(form, {"more": {"tenant": "b"}}, fixed=fixed)


def test_a_slip_in_fixed_is_refused(server):
    spec = api("GET /things", parameter("tenant"))
    spec["paths"]["/health"] = {"get": {"operationId": "health"}}
    with pytest.raises(DefinitionError, match="Did you mean 'tenant'"):
        Toolkit.from_openapi(spec, fixed={"tennant": "a"})
    with pytest.raises(DefinitionError, match="should be a dict"):
        Toolkit.from_openapi(spec, fixed=["tenant"])
    assert server.sent(spec, include=["health"], fixed={"tenant": "a"}).target == "/health"
