"""Quantities, and a pod's requests as the scheduler sums them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, reduce

# By resource name: millicores of CPU, and whole units of all else.
Resources = Mapping[str, int]
Quantities = Mapping[str, str]

_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]|))")
_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
# Far beyond any node. The API server accepts exponents and digits that would take minutes to work out.
_LARGEST_EXPONENT = 100
_LARGEST = Decimal(10**_LARGEST_EXPONENT)


@dataclass(frozen=True, slots=True)
class Container:
    # As specified, as allocated and as running, which differ during a resize.
    sizes: tuple[Quantities, ...]
    is_sidecar: bool = False

    def as_scored(self) -> "Container":
        """So that pods without requests do not all go to one node, the scheduler counts these for them."""
        first, *others = self.sizes or ({},)
        return Container(({"cpu": "100m", "memory": "200Mi", **first}, *others), self.is_sidecar)

    @property
    def requests(self) -> Counter[str]:
        """The largest, in thousandths."""
        return reduce(Counter.__or__, map(thousandths, self.sizes), Counter[str]())


@lru_cache(maxsize=1024)
def parse_quantity(text: str) -> int:
    """In thousandths, rounded up."""
    if not (parts := _QUANTITY.fullmatch(text)):
        raise ValueError(f"{text!r} is not a quantity")
    number, exponent, suffix = parts.groups()
    power = max(-_LARGEST_EXPONENT, min(int(exponent or 0), _LARGEST_EXPONENT))
    digits = max(-_LARGEST, min(Decimal(number), _LARGEST))
    return math.ceil(Fraction(digits) * Fraction(10) ** power * _SUFFIXES[suffix or ""] * 1000)


def thousandths(quantities: Quantities) -> Counter[str]:
    return Counter({name: parse_quantity(text) for name, text in quantities.items()})


def in_units(amounts: Counter[str]) -> dict[str, int]:
    return {name: each if name == "cpu" else -(-each // 1000) for name, each in amounts.items()}


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def pod_requests(
    containers: Iterable[Container],
    init_containers: Iterable[Container],
    pod_level: Quantities,
    overhead: Quantities,
) -> Resources:
    """The most that runs at once: each init container runs beside the sidecars that started before it."""
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in init_containers:
        peak |= running + container.requests
        if container.is_sidecar:
            running += container.requests
    for container in containers:
        running += container.requests
    peak |= running
    for name, amount in thousandths(pod_level).items():
        peak[name] = amount
    return in_units(peak + thousandths(overhead))
