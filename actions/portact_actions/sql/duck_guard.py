"""Admit only reading queries, judged on DuckDB's own parse tree.

"One statement, of type SELECT" is not enough: a WITH clause may hold a DELETE or a COPY.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

from portact_actions.sql.engine import QueryError, refusal
from portact_actions.sql.scratch_dir import key

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest"}
_FUNCTIONS = {"current_setting", "getenv", "json_serialize_plan", "nextval", "setval", "setseed", "write_log"}
_SCHEMA_VIEWS = {"tables", "columns"}


def guard(cursor: DuckDBPyConnection, sql: str, tables: Collection[str], refused: Collection[str]) -> None:
    """Raise `QueryError` unless `sql` is one query that reads only `tables`, which are given by key.

    `refused` names more functions that it may not call.
    """
    [(text,)] = cursor.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    try:
        tree = json.loads(text)
    except RecursionError:
        raise QueryError("The query is nested too deeply. Write it more simply.") from None
    if tree["error"] and tree["error_type"] == "parser":
        raise QueryError(f"Parser Error: {tree['error_message']}")
    if tree["error"]:
        raise refusal("this is not a plain SELECT (a PIVOT needs its IN list)")
    if len(tree["statements"]) != 1:
        raise refusal(f"this is {len(tree['statements'])} statements")
    # Should the tree's form change, nothing is admitted.
    if tree["statements"][0].get("node", {}).get("type") not in _NODES:
        raise refusal("this is not a plain SELECT")
    nodes = list(_nodes(tree))
    named = {key(e["key"]) for node in nodes for e in (node.get("cte_map") or {}).get("map", ())}
    for node in nodes:
        if (name := node.get("function_name", "")).lower() in refused:
            raise refusal(f"the function {name} is not allowed")
        _admit(node, {*tables, *named} if node.get("type") == "BASE_TABLE" else ())


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        if isinstance(item := pending.pop(), dict):
            yield item
            pending.extend(item.values())
        elif isinstance(item, list):
            pending.extend(item)


def _admit(node: dict[str, Any], tables: Collection[str]) -> None:
    kind = node.get("type")
    if not isinstance(kind, str):
        return
    if kind.endswith("_NODE") and kind not in _NODES:
        raise refusal(f"the query holds a {kind.partition('_')[0]} statement")
    if kind == "TABLE_FUNCTION":
        if (name := node["function"].get("function_name", "")).lower() not in _TABLE_FUNCTIONS:
            raise refusal(f"the table function {name} is not allowed")
    elif kind == "BASE_TABLE":
        name = node["table_name"]
        is_schema = node.get("schema_name", "").lower() == "information_schema" and key(name) in _SCHEMA_VIEWS
        if key(name) not in tables and not is_schema:
            raise QueryError(f'Table "{name}" does not exist', name)
    elif (name := node.get("function_name", "")).lower() in _FUNCTIONS:
        raise refusal(f"the function {name} is not allowed")
