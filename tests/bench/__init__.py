"""The benchmarks: `make bench` and `make soak`."""
