"""`SafeReactAgent`, its effect ledger and its circuit breaker."""
