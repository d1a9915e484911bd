"""A faulty network link to a server on loopback."""

import socket
import threading
import time
from contextlib import suppress


class Link:
    """Passes TCP traffic on to `port`. `fault` is asked about each request, and may name what goes wrong.

    - `"lose reply"`: the server gets the request, and the connection is then cut.
    - `"hold"`: the connection is cut, and the server gets the request only on `deliver()`.

    Attributes:
        delay: Seconds that each request takes to arrive.
    """

    def __init__(self, port):
        self.fault, self.delay = lambda request: None, 0
        self._target, self._held = ("127.0.0.1", port), []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self._listener.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        _in_background(self._accept)

    def once(self, text, fault):
        """Let the next request that holds `text` meet `fault`."""
        faults = [fault]
        self.fault = lambda request: faults.pop() if faults and text in request else None

    def deliver(self):
        """Send the request that was held, and wait for the server to answer it."""
        with socket.create_connection(self._target) as server:
            server.sendall(self._held.pop())
            server.recv(1024)

    def close(self):
        _cut(self._listener)

    def _accept(self):
        with suppress(OSError):
            while True:
                _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        try:
            server = socket.create_connection(self._target)
        except OSError:
            client.close()
            return
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        is_muted = threading.Event()
        _in_background(_pass_replies, server, client, is_muted)
        with suppress(OSError):
            while request := client.recv(1 << 16):
                fault = self.fault(request)
                if fault == "hold":
                    self._held.append(request)
                    break
                if fault == "lose reply":
                    is_muted.set()
                if self.delay:
                    time.sleep(self.delay)
                server.sendall(request)
        with suppress(OSError):
            server.shutdown(socket.SHUT_WR)


def _pass_replies(server, client, is_muted):
    with suppress(OSError):
        while (reply := server.recv(1 << 16)) and not is_muted.is_set():
            client.sendall(reply)
    _cut(client)
    _cut(server)


def _cut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


def _in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()
