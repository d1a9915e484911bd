"""`SQLGeneratorAction`: from a question to a query that the executor accepts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

from portact.calls.output import ActionOutput
from portact.concurrency.waiting import AWAITING, BLOCKING, Waiter, complete
from portact.errors import DefinitionError, MissingExtra, ModelError
from portact.models.llm import LLM
from portact.search.embeddings import Embed
from portact.tools.action import BaseAction
from portact_actions.executor import SQLExecutor
from portact_actions.generating import prompt, reply
from portact_actions.generating.checking import check
from portact_actions.generating.examples import Examples, ExampleSource
from portact_actions.generating.joins import with_evident_keys, with_keys_from_values
from portact_actions.generating.relevance import TableRanker
from portact_actions.generating.schema_prompt import SchemaPrompt
from portact_actions.generating.values import ValueCache

FAILED, ANSWER, SQL = 0, 1, 2
MAX_QUESTION_CHARS = 20_000
MAX_METADATA_CHARS = 200_000

Metadata = str | PathLike[str] | Mapping[str, Any]


class SQLGeneratorAction(BaseAction):
    """Write the SQL query that answers a question about the data. It does not run the query."""

    name = "sql_generator"
    read_only = True

    def __init__(
        self,
        llm: LLM,
        executor: SQLExecutor | None = None,
        *,
        metadata: Metadata | None = None,
        examples: ExampleSource = (),
        embed: Embed | None = None,
        today: date | None = None,
    ) -> None:
        """
        Args:
            executor: The model is shown its tables, and the query is checked against it.
            metadata: A YAML file or a dict, of any shape, that the model is shown as well.
            examples: Verified questions with their SQL, as a YAML file or a list. The nearest are shown.
            embed: Gives a vector for each of a list of texts, to find tables and examples by meaning too.
            today: The date that the model is told. By default, that of each question.
        """
        if not isinstance(llm, LLM):
            raise DefinitionError(
                f'llm is a {type(llm).__name__}. Give an LLM, such as LLM("provider/model").'
            )
        if not isinstance(executor, SQLExecutor | None):
            raise DefinitionError(
                f"executor is a {type(executor).__name__}. Give a SQLExecutor, or pass metadata= by name."
            )
        if embed is not None and not callable(embed):
            raise DefinitionError("embed is no function. Give one that turns a list of texts into vectors.")
        self.llm = llm
        self._today = today
        self._examples = Examples(examples, embed)
        self._ranker = TableRanker(embed)
        self.executor = executor
        self._metadata = "" if metadata is None else _as_yaml(metadata)
        self._values = None if executor is None else ValueCache(executor)

    def execute(self, query: str) -> ActionOutput:
        """Grade 2 is SQL, grade 1 an answer in text, and grade 0 a failure.

        Args:
            query: The question, in plain words.
        """
        return complete(self._generate(query, BLOCKING))

    async def _aexecute(self, query: str) -> ActionOutput:
        return await self._generate(query, AWAITING)

    async def _generate(self, question: str, wait: Waiter) -> ActionOutput:
        if not question.strip() or len(question) > MAX_QUESTION_CHARS:
            return self._output(f"Ask a question of 1 to {MAX_QUESTION_CHARS:,} characters.", FAILED)
        schema_prompt: SchemaPrompt = await wait.call(self._schema_prompt, question)
        verified = await wait.call(self._examples.nearest, question, self.executor)
        advice: list[str] = []
        usable: ActionOutput | None = None  # A valid query with a warning, in case the retry does worse.
        fault = None
        for _ in range(2):
            messages = prompt.messages(schema_prompt, self._metadata, verified, advice)
            try:
                completion = await self.llm._complete(messages, wait)
            except ModelError as error:
                return usable or self._output(str(error), FAILED)
            draft = reply.Draft() if completion.truncated else reply.read(completion.text)
            if draft.answer and not draft.sql:
                return usable or self._output(draft.answer, ANSWER)
            sql, fault, warning = await wait.call(check, draft.sql, self.executor, schema_prompt)
            if not fault and not warning:
                return self._output(sql, SQL)
            if not usable and not fault:
                usable = self._output(sql, SQL, warning)
            advice = prompt.retry_advice(completion.text, fault, warning)
        return usable or self._output(f"No valid query was written. {fault}", FAILED)

    def _schema_prompt(self, question: str) -> SchemaPrompt:
        today = self._today or date.today()
        if self.executor is None or self._values is None:
            return SchemaPrompt(question, [], {}, None, [], today)
        own = {table.sql_name: table for table in self.executor.tables()}
        ranked, concerned = self._ranker.rank(with_evident_keys(list(own.values())), question)
        unread = SchemaPrompt(question, ranked, {}, self.executor.dialect, concerned, today)
        # The cache knows a table by its identity, so it is given the executor's own.
        stored = self._values.of([own[table.sql_name] for table in unread.shown()])
        return replace(unread, tables=with_keys_from_values(ranked, stored), stored=stored)

    def _output(self, text: str, grade: int, note: str | None = None) -> ActionOutput:
        return ActionOutput(self.name, text, grade, note)


def _as_yaml(metadata: Metadata) -> str:
    try:
        import yaml
    except ImportError as error:
        raise MissingExtra.naming("data", error) from error
    try:
        if isinstance(metadata, Mapping):
            text = yaml.safe_dump(dict(metadata), allow_unicode=True, sort_keys=False)
        else:
            yaml.safe_load(text := Path(metadata).read_text(encoding="utf-8-sig"))
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        raise DefinitionError(
            f"metadata cannot be read ({error}). Give the path of a UTF-8 YAML file, or a dict of plain data."
        ) from None
    if len(text) > MAX_METADATA_CHARS:
        raise DefinitionError(f"metadata is over {MAX_METADATA_CHARS:,} characters long. Describe less.")
    return text.strip()
