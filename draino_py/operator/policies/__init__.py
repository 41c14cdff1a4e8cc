"""DrainPolicies: the watch, and their status."""
