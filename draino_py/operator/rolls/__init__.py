"""NodeRolls and their runs: the watches, the writers, and the question to Prometheus."""
