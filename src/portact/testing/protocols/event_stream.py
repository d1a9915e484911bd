"""AWS's binary event stream. A frame is two lengths and their checksum, headers, a payload and a checksum."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_STRING = 7
_PRELUDE, _CHECKSUM = 12, 4


def frame(headers: dict[str, str], payload: bytes) -> bytes:
    """One frame."""
    head = b""
    for name, value in headers.items():
        head += bytes([len(name)]) + name.encode() + struct.pack("!BH", _STRING, len(value)) + value.encode()
    lengths = struct.pack("!II", _PRELUDE + len(head) + len(payload) + _CHECKSUM, len(head))
    return _with_checksum(_with_checksum(lengths) + head + payload)


def frames(data: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    """The headers and the payload of each frame, up to the first one that is not whole."""
    start = 0
    while len(data) - start >= _PRELUDE:
        length, head_length = struct.unpack_from("!II", data, start)
        whole = data[start : start + length]
        if whole != _with_checksum(whole[:-_CHECKSUM]):
            return
        payload_start = _PRELUDE + head_length
        yield dict(_headers(whole[_PRELUDE:payload_start])), whole[payload_start:-_CHECKSUM]
        start += length


def _headers(head: bytes) -> Iterator[tuple[str, str]]:
    while head:
        name_end = 1 + head[0]
        kind, length = struct.unpack_from("!BH", head, name_end)
        if kind != _STRING:
            raise ValueError("A header of the event stream is no text.")
        value_end = name_end + 3 + length
        yield head[1:name_end].decode(), head[name_end + 3 : value_end].decode()
        head = head[value_end:]


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack("!I", zlib.crc32(data))
