"""How every program treats its command line."""

import sys
from collections.abc import Callable
from typing import TypeVar

from draino_py.cli.flags import InfoRequested
from draino_py.core.errors import UsageError

T = TypeVar("T")


def parse_or_exit(program: str, parse: Callable[[], T]) -> T:
    try:
        return parse()
    except InfoRequested as info:
        print(info)
        sys.exit(0)
    except UsageError as error:
        print(f"{program}: {error}", file=sys.stderr)
        sys.exit(2)
