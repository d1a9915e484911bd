"""The file of a `LearnedRouter`: JSON with a version, each scope's examples, and a report of its routes."""

from __future__ import annotations

import os
from os import PathLike
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from portact.agents.learning.example import Example
from portact.agents.planning.plan import Plan
from portact.errors import DefinitionError
from portact.models.llm import describe_fault

VERSION = 1


class LearnedRoute(BaseModel):
    """What `LearnedRouter.routes` says of one route.

    Attributes:
        id: Names it in `forget`.
        name: Its actions, in order.
        scope: The scope that it belongs to, if the router has scopes.
        plan: Its steps. A `{"$step": name}` whose name is no step's is a value from the question.
        examples: Some of the questions that it was learned from.
        answer: The agent's wording, if its runs agree on one.
        runs: How many of the agent's runs took it.
        checks: How often it was guessed for a question that the agent then answered.
        agreed: How many of those guesses were the agent's own calls.
        served: How many questions it has answered in this process, and in those that saved its file.
        requests_saved: The model requests that the agent would have made for those, on average.
        why_not_served: `None` if it answers the questions that the router is sure of.
    """

    model_config = ConfigDict(frozen=True)

    id: str
    name: str
    scope: str | int | float | None = None
    plan: Plan
    examples: list[str]
    answer: str | None = None
    runs: int
    checks: int
    agreed: int
    served: int
    requests_saved: int
    why_not_served: str | None = None


class SavedScope(BaseModel):
    """One scope in the file. Loading learns the examples again, and takes only `served` from the routes."""

    scope: str | int | float | None = None
    routes: list[LearnedRoute]
    examples: list[Example]


class RoutesFile(BaseModel):
    """The whole file."""

    format: Literal["portact-routes"]
    version: int
    precision: float
    scopes: list[SavedScope]

    @field_validator("version")
    @classmethod
    def _is_known(cls, version: int) -> int:
        if version != VERSION:
            raise ValueError(f"this portact reads routes of version {VERSION}, not {version}. Upgrade it")
        return version


def read_file(path: str | PathLike[str]) -> RoutesFile:
    """Read what `write_file` wrote. Raises `DefinitionError` for anything else."""
    try:
        return RoutesFile.model_validate_json(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (ValidationError, UnicodeError) as error:
        raise DefinitionError(
            f"{path} holds no learned routes: {describe_fault(error)[:300]}. "
            "Give a file from LearnedRouter.save or portact learn."
        ) from None


def write_file(path: str | PathLike[str], content: RoutesFile) -> None:
    """Replace the file in one step, so that a crash leaves the old one whole. A private one stays so."""
    target = Path(path)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        draft.write_text(content.model_dump_json(exclude_defaults=True) + "\n", encoding="utf-8")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
