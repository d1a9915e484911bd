"""Workers on one Redis, under faults. It checks effects, tenants and deadlines. See docs/stores.md."""
