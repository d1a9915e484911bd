"""`load_actions`: the work behind `Toolkit.from_openapi`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from portact.errors import DefinitionError, did_you_mean
from portact.log import logger
from portact.tools.openapi.action import OperationAction, OperationParameters
from portact.tools.openapi.api import Api
from portact.tools.openapi.credentials import Credentials
from portact.tools.openapi.document import ApiDocument, Fault
from portact.tools.openapi.naming import action_names
from portact.tools.openapi.operation import Operation
from portact.tools.openapi.reader import OperationReader
from portact.tools.openapi.security import Security
from portact.tools.openapi.selection import Patterns, selected
from portact.tools.openapi.servers import Servers
from portact.tools.openapi.source import read_document


def load_actions(
    spec: Any,
    base_url: str | None,
    include: Patterns,
    exclude: Patterns,
    headers: Any,
    auth: Any,
    fixed: Mapping[str, Any] | None,
) -> tuple[list[OperationAction], dict[str, str]]:
    """An action for each chosen operation, and the reason for each that was skipped."""
    fixed = {} if fixed is None else fixed
    if not isinstance(fixed, Mapping) or not all(isinstance(name, str) for name in fixed):
        raise DefinitionError("fixed should be a dict by parameter name. A value may be a function of deps.")
    document = read_document(spec)
    servers, security = Servers(document, base_url, fixed), Security(document)
    api = Api(Credentials(security.schemes, auth, headers, fixed), servers.home(), _paths_by_method(document))
    reader = OperationReader(
        document, servers, security, fixed, headers if isinstance(headers, Mapping) else ()
    )
    names = action_names(document.entries)
    uses_of_id = Counter(entry.id for entry in document.entries)
    operations: dict[str, Operation] = {}
    skipped = dict(document.faulty_paths)
    for position in selected(document.entries, names, include, exclude):
        entry = document.entries[position]
        try:
            operations[names[position]] = reader.read(entry)
        except Fault as fault:
            skipped[entry.id if entry.id and uses_of_id[entry.id] == 1 else entry.route] = f"{fault}."
    used = {each.fixed for operation in operations.values() for each in operation.inputs}
    if unused := [name for name in fixed if name not in used and name not in servers.variables]:
        _refuse_unknown_fixed(unused, document, reader)
    _warn(operations, skipped)
    definitions = reader.schemas.definitions
    actions = [
        OperationAction(name, OperationParameters(each, definitions), api)
        for name, each in operations.items()
    ]
    return actions, skipped


def _paths_by_method(document: ApiDocument) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for entry in document.entries:
        paths.setdefault(entry.method, []).append(entry.path)
    return paths


def _refuse_unknown_fixed(names: list[str], document: ApiDocument, reader: OperationReader) -> None:
    """Refuse a name that no operation has, chosen or not. A slip would leave that parameter to the model."""
    known: set[str] = set()
    for entry in document.entries:
        with suppress(Fault):
            known.update(each.fixed or each.name for each in reader.read(entry).inputs)
    for name in names:
        if name not in known:
            remedy = (
                did_you_mean(name, list(known), 0.7) or "Give a credential as auth, and a header in headers."
            )
            raise DefinitionError(f"fixed names {name!r}, which is no parameter of any operation. {remedy}")


def _warn(operations: dict[str, Operation], skipped: dict[str, str]) -> None:
    if skipped:
        name, reason = next(iter(skipped.items()))
        logger.warning(
            "Faulty operations: %d, listed in toolkit.skipped. The first is %s: %s",
            len(skipped),
            name,
            reason,
        )
    if not all(operation.server for operation in operations.values()):
        logger.warning(
            "The OpenAPI document gives no full URL for its server. Calls will fail without base_url."
        )
