"""Reading what an action raised: the exceptions inside a group, and the text that a model gets of them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from portact.errors import ActionError

NO_DEPS = "This call was given no deps. The application must pass them, as in invoke(..., deps=...)."


def members(error: BaseException) -> list[BaseException]:
    """The exceptions inside a group, at any depth. Any other exception is its own only member."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [member for inner in error.exceptions for member in members(inner)]


@contextmanager
def ungrouped(*kinds: type[BaseException]) -> Iterator[None]:
    """If the block raises a group whose members are all of these kinds, raise the first one by itself."""
    try:
        yield
    except BaseExceptionGroup as group:
        if not all(isinstance(member, kinds) for member in members(group)):
            raise
        raise members(group)[0] from None


def message_for(error: BaseException, action_name: str, *, is_masked: bool) -> str:
    """What a model reads of an exception. For a group, that is the text of each member."""
    texts = []
    for member in members(error):
        if isinstance(member, ActionError):
            texts.append(_text(member) or f"{action_name} failed.")
        elif is_masked:
            texts.append(f"{action_name} failed with an internal error.")
        else:
            text = f"{type(member).__name__}: {_text(member)}".removesuffix(": ")
            texts.append(f"{text}. {NO_DEPS}" if NO_DEPS in getattr(member, "__notes__", ()) else text)
    return "\n".join(dict.fromkeys(texts))


def is_from_none(error: BaseException) -> bool:
    """Whether `error` came from using `None` as if it were another object."""
    return isinstance(error, AttributeError | TypeError) and "'NoneType'" in _text(error)


def note_missing_deps(error: BaseException) -> None:
    """For a call with no `deps`: if `error` came from using `None`, add the remedy to its traceback."""
    for member in members(error):
        if is_from_none(member) and NO_DEPS not in getattr(member, "__notes__", ()):
            member.add_note(NO_DEPS)


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # Its `__str__` is the author's code too.
        return ""
