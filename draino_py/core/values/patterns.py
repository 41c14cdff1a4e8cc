"""Regular expressions that users write. RE2 is what Go programs use, and it runs in linear time."""

from collections.abc import Callable
from functools import lru_cache

from draino_py.core.errors import UsageError
from draino_py.core.text import plain, quoted

MOST_MEMORY = 1 << 20


@lru_cache(maxsize=256)
def searcher(pattern: str, *, whole: bool = False) -> Callable[[str], bool]:
    import re2  # Costs memory that most installations need not pay.

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = MOST_MEMORY
    try:
        compiled = re2.compile(utf8(pattern), options)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(cause)
        raise UsageError(
            f"{quoted(pattern)} is not an RE2 pattern ({plain(cause, 80)}); write one such as '^gpu-[0-9]+$'"
        ) from None
    find = compiled.fullmatch if whole else compiled.search
    return lambda text: find(utf8(text)) is not None


def utf8(text: str) -> bytes:
    return text.encode(errors="replace")
