"""The long-running work on one node."""
