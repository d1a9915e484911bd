"""A support chat for two shops: a FastAPI service with one web page. Start it with `make chat`."""
