"""Every fault at once on a real control plane: `make chaos`."""
