"""`PlotAction`: draws rows. A model may choose how, but writes no code, address or data."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from portact.calls.output import ActionOutput
from portact.errors import ActionError, DefinitionError
from portact.tools.action import BaseAction
from portact_actions.plot.choice import guess, reconcile, settle
from portact_actions.plot.columns import read_columns
from portact_actions.plot.figure import compose
from portact_actions.plot.fonts import missing_fonts
from portact_actions.plot.formats import FORMATS, Format
from portact_actions.plot.llm_choice import ask
from portact_actions.plot.spec import vega_lite

if TYPE_CHECKING:
    from portact.models.llm import LLM


class PlotAction(BaseAction):
    """Draw rows of data as a chart for the user.

    Args:
        llm: Picks the kind of chart, its columns and its title. Without one, or when it fails, the
            types of the columns and the words of the query decide.
    """

    name = "plot"
    read_only = True
    _remarks: tuple[str, ...] = ()

    def __init__(self, llm: LLM | None = None) -> None:
        if llm is not None and not hasattr(llm, "complete"):
            raise DefinitionError(f"llm is a {type(llm).__name__}. Give LLM('provider/model'), or nothing.")
        self.llm = llm

    def execute(
        self, query: str, dataset: list[dict[str, Any]] | str, output_format: Format = "altair"
    ) -> ActionOutput:
        """
        Args:
            query: What the chart should show, in the user's words.
            dataset: The rows, or the "ref_..." handle that another tool gave for them.
            output_format: An Altair chart, a web page, a PNG in base64, or SVG.
        """
        try:
            if output_format not in FORMATS:
                raise ActionError(f"output_format is {output_format!r}. Choose from: {', '.join(FORMATS)}.")
            columns = read_columns(dataset)
            choice = guess(query, columns)
            if self.llm is not None and (chosen := ask(self.llm, query, columns, choice)):
                choice = reconcile(query, chosen, choice)
            figure = compose(settle(choice, columns), columns)
            figure = replace(figure, remarks=(*self._remarks, *figure.remarks))
            spec = vega_lite(figure)
            if output_format == "base64" and (remark := missing_fonts(spec)):
                figure = replace(figure, remarks=(*figure.remarks, remark))
                spec = vega_lite(figure)
            chart = FORMATS[output_format](spec)
        except ActionError as error:
            return ActionOutput(self.name, str(error), 0)
        return ActionOutput(self.name, chart, note=figure.note, artifact=True)


class PlotOfCutRows(PlotAction):
    """Draw the first rows of a longer result. The chart says so, as it may be shared without the answer."""

    name = "plot"
    _remarks = ("Incomplete: the query found more rows than the limit allows.",)
