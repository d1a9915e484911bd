"""The engine that runs every agent: limits, the ledger of side effects, fallbacks and pauses."""
