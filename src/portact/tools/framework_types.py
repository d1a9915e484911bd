"""The types of exported tools. Only type checkers import this module, so no framework is needed to run."""

from typing import Any

from langchain_core.tools import BaseTool
from pydantic_ai import Tool as _PydanticAITool
from smolagents import Tool as _SmolagentsTool

LangChainTool = BaseTool
PydanticAITool = _PydanticAITool[Any]
SmolagentsTool = _SmolagentsTool
