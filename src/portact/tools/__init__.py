"""Defining tools: `BaseAction`, `@action`, `Toolkit`, and tools imported from frameworks."""
