"""Questions that need a chain of calls, for a small model: the `llm=` tier against portact's own agents."""
