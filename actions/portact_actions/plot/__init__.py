"""Rows, as a chart: columns -> choice -> figure -> spec -> format."""

from portact_actions.plot.action import PlotAction

__all__ = ["PlotAction"]
