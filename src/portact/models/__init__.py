"""Talking to models: `LLM`, its provider, and the HTTP clients of guarded agents."""
