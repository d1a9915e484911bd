"""The engines behind `SQLExecutor`, each read-only in several layers."""
