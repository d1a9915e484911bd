"""A recording HTTP server, and short ways to write OpenAPI documents."""

import asyncio
import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes
from email.policy import HTTP
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from portact import Toolkit

TEXT, INTEGER, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
TEXTS = {"type": "array", "items": TEXT}
FILE = {"type": "string", "format": "binary"}
JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"


@dataclass
class Seen:
    method: str
    target: str
    headers: object
    content: bytes
    client_port: int

    @property
    def line(self):
        return f"{self.method} {self.target}"

    @property
    def query(self):
        return unquote(self.target.partition("?")[2])

    @property
    def json(self):
        return json.loads(self.content)

    @property
    def parts(self):
        """Each part's name, file name, media type and content."""
        head = f"Content-Type: {self.headers['content-type']}\r\n\r\n".encode()
        return [
            (
                part.get_param("name", header="content-disposition"),
                part.get_filename(),
                part["content-type"],
                part.get_payload(decode=True),
            )
            for part in message_from_bytes(head + self.content, policy=HTTP).iter_parts()
        ]


def reply(status=200, content=b'{"ok": true}', media_type=JSON, **headers):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()

    def write(handler):
        handler.send_response(status)
        for name, value in {"content_type": media_type, "content_length": len(data), **headers}.items():
            if value is not None:
                handler.send_header(name.replace("_", "-"), value)
        handler.end_headers()
        if handler.command != "HEAD":
            handler.wfile.write(data)

    return write


def hang_up(handler):
    handler.close_connection = True


def hang(handler):
    """Answers nothing, until the client has closed the connection."""
    handler.rfile.read(1)
    handler.server.abandoned.set()
    handler.close_connection = True


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        target = self.requestline.split()[1]
        self.server.seen.append(Seen(self.command, target, self.headers, content, self.client_address[1]))
        replies = self.server.replies
        (replies.pop(0) if len(replies) > 1 else replies[0])(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_GET

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

    def reset(self):
        self.seen, self.replies, self.abandoned = [], [reply()], threading.Event()
        return self

    def answers(self, *replies):
        """The last one repeats."""
        self.replies = list(replies)

    def action(self, spec, **options):
        (action,) = Toolkit.from_openapi(spec, base_url=self.url, **options)
        return action

    def sent(self, spec, arguments=None, **options):
        """The request that one successful call makes."""
        output = self.action(spec, **options).invoke(arguments)
        assert output.ok, output.text
        return self.seen[-1]

    def refusal(self, spec, arguments=None, **options):
        """What the model reads of a call that must send nothing."""
        before = len(self.seen)
        output = self.action(spec, **options).invoke(arguments)
        assert not output.ok and not output.is_unknown and len(self.seen) == before
        return output.text


def call_sync(action, *arguments, **keywords):
    return action.invoke(*arguments, **keywords)


def call_async(action, *arguments, **keywords):
    return asyncio.run(action.ainvoke(*arguments, **keywords))


def api(route="GET /things", *parameters, version="3.0.3", root=None, schemas=None, **operation):
    """A document with one operation, called `op`."""
    method, path = route.split()
    node = {"operationId": "op", "parameters": list(parameters), **operation}
    kind = "swagger" if version == "2.0" else "openapi"
    spec = {kind: version, "paths": {path: {method.lower(): node}}, **(root or {})}
    if schemas:
        spec["components"] = {"schemas": schemas}
    return spec


def takes(schema, media_type=JSON, required=True, encoding=None, route="POST /things", parameters=(), **more):
    """A document whose operation takes a body."""
    body = {"required": required, "content": {media_type: {"schema": schema, "encoding": encoding}}}
    return api(route, *parameters, requestBody=body, **more)


def parameter(name, place="query", schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def shared(name):
    return {"$ref": f"#/components/schemas/{name}"}
