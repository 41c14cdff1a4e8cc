"""Prints the path of a Python of the given version, fetched once: `python -m tests.interpreter 3.15`."""

import sys

from draino_py.sandbox.binaries import fetch

if __name__ == "__main__":
    print(fetch("python", sys.argv[1], "python")["python"])
