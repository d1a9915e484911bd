"""Ready-made actions, from a question to SQL to a chart."""

from portact_actions.executor import SQLExecutor
from portact_actions.tables.report import LoadReport

__all__ = ["LoadReport", "SQLExecutor"]
