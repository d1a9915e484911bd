"""The hook for `http.client`, which urllib, urllib3 and requests are built on. It reads no reply."""

from __future__ import annotations

from functools import wraps
from typing import Any

from portact.concurrency.cancel_scope import check_cancelled
from portact.models.wire.requests import destination_of, is_watching, note_unreported


def install(http_client: Any) -> None:
    """Wrap the method that starts a request. The body is not known by then."""
    put_request = http_client.HTTPConnection.putrequest

    @wraps(put_request)
    def watched_put_request(connection: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        if is_watching() and (destination := destination_of(method, url)) is not None:
            if destination.is_model():
                check_cancelled()
            note_unreported()
        return put_request(connection, method, url, *args, **options)

    http_client.HTTPConnection.putrequest = watched_put_request
