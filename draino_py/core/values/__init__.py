"""Times, durations, names and selectors, as Kubernetes and Go write them."""
