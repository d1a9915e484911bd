"""The hooks for boto3 and aiobotocore, through botocore's history recorder, which every client reports to."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from portact.models.wire.reader import AsyncWatched, BodyReader, watched
from portact.models.wire.requests import Destination, check_before_sending, destination_of, is_watching

_destination: ContextVar[Destination | None] = ContextVar("portact_botocore_destination", default=None)


def install(history: Any) -> None:
    """Have botocore tell us of each request and reply."""
    recorder = history.get_global_history_recorder()
    recorder.add_handler(_Handler())
    recorder.enable()


class _Handler:
    """A handler for the recorder. It is called in the thread or the task that makes the request."""

    def emit(self, event_type: str, payload: Any, source: str) -> None:
        if event_type not in ("HTTP_REQUEST", "PARSED_RESPONSE") or not is_watching():
            return
        if event_type == "HTTP_REQUEST":  # Each retry is one too.
            destination = destination_of(payload["method"], payload["url"])
            is_model = destination is not None and destination.endpoint.provider == "aws"
            _destination.set(destination if is_model else None)
            if is_model:
                check_before_sending()
        elif (destination := _destination.get()) is not None and "Error" not in payload:
            _watch(payload, destination.reader())


def _watch(response: dict[str, Any], reader: BodyReader | None) -> None:
    if reader is None:
        return
    for name in ("stream", "body"):
        if type(response.get(name)).__name__.endswith("EventStream"):
            response[name] = _WatchedEvents(response[name], reader)
            return
    reader.feed_whole(response)
    reader.end()


class _WatchedEvents:
    """Stands in for an `EventStream`, and feeds a reader with what the client reads."""

    def __init__(self, events: Any, reader: BodyReader) -> None:
        self._events, self._reader = events, reader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._events, name)

    def __iter__(self) -> Iterator[Any]:
        return watched(self._events, self._reader.feed_event, self._reader.end)

    def __aiter__(self) -> AsyncWatched:
        return AsyncWatched(aiter(self._events), self._reader.feed_event, self._reader.end)
