"""Cordons and drains Kubernetes nodes whose conditions say they are broken."""
