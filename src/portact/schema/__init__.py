"""JSON Schema, tool names and size limits: what a tool declares, and what each provider accepts."""
