"""Continuing a request in a conversation that a Strands session manager saves."""

from typing import Any

from strands.session import SnapshotSessionManager

from portact.adapter import fresh_call_id
from portact_adapters.strands._compat import session_of
from portact_adapters.strands.messages import tool_results, tool_uses


async def reload(agent: Any) -> None:
    """Read what other workers have saved since the agent was built. Older session managers cannot."""
    session = session_of(agent)
    if isinstance(session, SnapshotSessionManager):
        await session.restore_snapshot(agent)


def catch_up(agent: Any, query: Any, progress: list[Any]) -> list[Any] | None:
    """Put the final results in the saved conversation, and return the messages that it still lacks.

    Returns `None` if the conversation does not end with this request: it was not saved, or others followed.
    """
    saved, session = agent.messages, session_of(agent)
    queries = [i for i, each in enumerate(saved) if each["role"] == "user" and not tool_results(each)]
    if not queries or saved[queries[-1]]["content"] != query["content"]:
        return None
    own = saved[queries[-1] + 1 :]
    final = {result["toolUseId"]: result for each in progress for result in tool_results(each)}
    held = {call_id for message in own for call_id in _call_ids(message)}
    if own and not _call_ids(own[-1]):
        if not held or held != final.keys():  # An equal query, which was answered earlier.
            return None
        del own[-1], saved[-1]  # The worker died before this answer was checked, so it is asked for again.
    for message in own:
        results = tool_results(message)
        updated = [final.get(result["toolUseId"], result) for result in results]
        if updated != results:
            for result, replacement in zip(results, updated, strict=True):
                result.update(replacement)
            session.redact_latest_message(message, agent)  # It rewrites any message, found by its id.
    if own and tool_uses(own[-1]):  # The worker died during these calls.
        blocks = [{"toolResult": final.get(use["toolUseId"]) or _not_run(use)} for use in tool_uses(own[-1])]
        saved.append({"role": "user", "content": blocks})
        session.append_message(saved[-1], agent)
    return [message for message in progress if held.isdisjoint(_call_ids(message))]


def rename_repeated_ids(saved: list[Any], progress: list[Any]) -> None:
    """Give a new id to each call in `progress` that the conversation holds. Providers refuse a repeat."""
    held = {call_id for message in saved for call_id in _call_ids(message)}
    renamed: dict[str, str] = {}
    for message in progress:
        for part in (*tool_uses(message), *tool_results(message)):
            if part["toolUseId"] in held:
                part["toolUseId"] = renamed.setdefault(part["toolUseId"], fresh_call_id())


def _call_ids(message: Any) -> list[str]:
    return [part["toolUseId"] for part in (*tool_uses(message), *tool_results(message))]


def _not_run(use: Any) -> Any:
    content = [{"text": "Error: This call did not run."}]
    return {"toolUseId": use["toolUseId"], "status": "error", "content": content}
