"""How often `data_router` returns the right rows, on a real model. Run it with `make eval`."""
