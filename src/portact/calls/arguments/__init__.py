"""From what a model sent to what a function takes: parse, repair, validate."""
