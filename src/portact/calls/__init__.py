"""The path that every tool call takes: parse, validate, approve, policies, execute, render."""
