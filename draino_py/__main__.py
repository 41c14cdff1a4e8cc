"""`python -m draino_py` is `draino`."""

from draino_py.cli.draino import main

if __name__ == "__main__":
    main()
