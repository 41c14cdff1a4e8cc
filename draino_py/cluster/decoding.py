"""The API server's answers, from bytes into JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from draino_py.cluster.errors import Unavailable
from draino_py.cluster.responses import Json

_BEFORE_ITEMS = ',"items":['
_AFTER_ITEM = re.compile(r"\s*,?\s*")
_DECODER = json.JSONDecoder()


def decode(body: bytes) -> Json:
    try:
        decoded = json.loads(body)
    except ValueError:
        decoded = None
    if not isinstance(decoded, dict):
        raise Unavailable("the answer is not a JSON object; is the address really an API server's?")
    return decoded


def decode_list(body: bytes) -> tuple[Json, Iterator[Json]]:
    """Its metadata, and its items, each decoded when asked for: a whole page would stall the event loop."""
    with suppress(ValueError, KeyError):  # A list that is not laid out as the server does is decoded whole.
        head, items = body.decode().split(_BEFORE_ITEMS, 1)
        return json.loads(head + "}")["metadata"], _one_by_one(items.lstrip())
    page = decode(body)
    if not {"metadata", "items"} <= page.keys():
        raise Unavailable("the answer is not a list; is the address really an API server's?")
    return page["metadata"], iter(page["items"] or ())


def _one_by_one(text: str) -> Iterator[Json]:
    position = 0
    while not text.startswith("]", position):
        try:
            item, position = _DECODER.raw_decode(text, position)
        except ValueError:
            raise Unavailable("the answer is a list that breaks off") from None
        yield item
        if gap := _AFTER_ITEM.match(text, position):
            position = gap.end()
