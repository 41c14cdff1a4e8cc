"""`kubectl draino`: the operator's planner and pod rules, run with the caller's own credentials."""
