"""Text from people and from the cluster, made safe for a terminal, a log line or an event."""

import json
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from hashlib import sha256


def plain(text: str, limit: int | None = None) -> str:
    """One line of at most `limit` characters, with whatever is invisible written as an escape."""
    if limit is not None:
        text = text[: limit + 1]
    shown = (
        text
        if text.isprintable()
        else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    )
    if limit is None or len(shown) <= limit:
        return shown
    return shown[: limit - 1] + "…" if limit > 0 else ""


def last_lines(text: str, most: int = 10) -> str:
    """Each as `plain` gives it."""
    return "\n".join([plain(each.strip(), 160) for each in text.splitlines() if each.strip()][-most:])


def quoted(text: str) -> str:
    """Input as an error message echoes it."""
    return f'"{plain(text, 80)}"'


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a slip for, whatever its letter case."""
    by_folded = {choice.casefold(): choice for choice in sorted(choices)}
    close = get_close_matches(word[:200].casefold(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 10, total: int = 0) -> str:
    """The first few, and how many more there are. `total` counts those that are not among `names` too."""
    more = max(total, len(names)) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more} more" if more else "")


def short_digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
