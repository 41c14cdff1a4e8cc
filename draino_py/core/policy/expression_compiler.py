"""The meaning of label expressions: a tree is type-checked into a function that cannot fail."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from draino_py.core.errors import UsageError
from draino_py.core.policy.expression_syntax import RIGHT_FORM, Syntax, branches, unquote, words
from draino_py.core.text import plain, quoted
from draino_py.core.values.patterns import searcher, utf8

Labels = Mapping[str, str]
Test = Callable[[Any, Any], bool]


class Kind(StrEnum):
    BOOLEAN = "a boolean"
    STRING = "a string"
    NUMBER = "a number"
    LIST = "a list"
    LABELS = "the map of labels"
    METADATA = "metadata"


@dataclass(frozen=True, slots=True)
class Term:
    kind: Kind
    evaluate: Callable[[Labels], Any]
    literal: str | None = None  # A string's value, if it is known at start-up.
    item_kinds: frozenset[Kind] = frozenset()


_SCALARS = (Kind.STRING, Kind.NUMBER, Kind.BOOLEAN)
_ORDERED = (Kind.STRING, Kind.NUMBER)
# Operators whose two sides are of one kind, and the kinds that each takes.
_SAME_KIND: dict[str, tuple[Test, tuple[Kind, ...]]] = {
    "==": (operator.eq, _SCALARS),
    "!=": (operator.ne, _SCALARS),
    "<": (operator.lt, _ORDERED),
    "<=": (operator.le, _ORDERED),
    ">": (operator.gt, _ORDERED),
    ">=": (operator.ge, _ORDERED),
    "contains": (operator.contains, (Kind.STRING,)),
    "startsWith": (str.startswith, (Kind.STRING,)),
    "endsWith": (str.endswith, (Kind.STRING,)),
}


class Compiler:
    """Compiles one expression, and notes the label keys that it reads."""

    def __init__(self) -> None:
        self.keys: frozenset[str] | None = frozenset()

    def boolean(self, node: Syntax, role: str) -> Callable[[Labels], bool]:
        term = self._term(node)
        if term.kind is not Kind.BOOLEAN:
            raise UsageError(f"{role} is {term.kind}, not a boolean; {RIGHT_FORM}")
        return term.evaluate

    def _term(self, node: Syntax) -> Term:
        parts = branches(node)
        match node.data:
            case "string":
                text = unquote(words(node))
                return Term(Kind.STRING, lambda _: text, literal=text)
            case "number":
                number = float(words(node))
                return Term(Kind.NUMBER, lambda _: number)
            case "name":
                return _name(words(node))
            case "group":
                return self._term(parts[0])
            case "array":
                items = [self._term(part) for part in parts]
                kinds = frozenset(item.kind for item in items)
                return Term(Kind.LIST, lambda labels: [i.evaluate(labels) for i in items], item_kinds=kinds)
            case "length":
                return self._length(self._term(parts[0]))
            case "path":
                return self._path(self._term(parts[0]), parts[1:])
            case "negation":
                return _negation(self._term(parts[0]))
            case "comparison":
                return self._comparison(parts)
            case "any_of" | "all_of":
                word, combine = ("or", any) if node.data == "any_of" else ("and", all)
                sides = [self.boolean(part, f'a side of "{word}"') for part in parts]
                return Term(Kind.BOOLEAN, lambda labels: combine(side(labels) for side in sides))
            case _:
                return self._choice(parts)

    def _reads(self, key: str | None) -> None:
        self.keys = None if key is None or self.keys is None else self.keys | {key}

    def _length(self, term: Term) -> Term:
        if term.kind is Kind.STRING:  # Go counts bytes.
            return Term(Kind.NUMBER, lambda labels: len(utf8(term.evaluate(labels))))
        if term.kind is Kind.LABELS:
            self._reads(None)
        elif term.kind is not Kind.LIST:
            raise UsageError(f"{term.kind} has no length; write len(metadata.labels.pool) > 0")
        return Term(Kind.NUMBER, lambda labels: len(term.evaluate(labels)))

    def _path(self, term: Term, steps: list[Syntax]) -> Term:
        while steps:
            key, steps = self._key(term, steps)
            if term.kind is Kind.METADATA and key.literal == "labels":
                term = Term(Kind.LABELS, term.evaluate)
            elif term.kind is Kind.METADATA:
                name = quoted(f"metadata.{key.literal or '[…]'}")
                raise UsageError(f"unknown name {name}: there is only metadata.labels; {RIGHT_FORM}")
            elif term.kind is Kind.LABELS and key.kind is Kind.STRING:
                self._reads(key.literal)
                term = _label(key)
            else:
                raise UsageError(f"cannot look up {key.kind} in {term.kind}; {RIGHT_FORM}")
        return term

    def _key(self, owner: Term, steps: list[Syntax]) -> tuple[Term, list[Syntax]]:
        """The key that the first step looks up, and the steps after it."""
        if steps[0].data == "index":
            return self._term(branches(steps[0])[0]), steps[1:]
        names = [words(step)[1:].strip() for step in steps if step.data == "member"]
        if owner.kind is Kind.LABELS and any(mark in ".".join(names) for mark in "-/."):
            key = plain(".".join(names), 320)
            raise UsageError(f"a key with -, / or . cannot follow a dot; write metadata.labels['{key}']")
        return Term(Kind.STRING, lambda _: names[0], literal=names[0]), steps[1:]

    def _comparison(self, parts: list[Syntax]) -> Term:
        first = left = self._term(parts[0])
        links = []
        for word, part in zip(parts[1::2], parts[2::2], strict=True):
            right = self._term(part)
            links.append((self._test(words(word), left, right), right.evaluate))
            left = Term(Kind.BOOLEAN, bool)  # Only its kind matters to the next link.

        def evaluate(labels: Labels) -> Any:
            value = first.evaluate(labels)
            for test, side in links:
                value = test(value, side(labels))
            return value

        return Term(Kind.BOOLEAN, evaluate)

    def _test(self, word: str, left: Term, right: Term) -> Test:
        if word in ("in", "not in"):
            self._check_membership(word, left, right)
            return lambda item, items: (item in items) == (word == "in")
        if word == "matches" and left.kind is right.kind is Kind.STRING:
            return _matcher(right.literal)
        if word in _SAME_KIND and left.kind is right.kind and left.kind in _SAME_KIND[word][1]:
            return _SAME_KIND[word][0]
        raise UsageError(
            f'"{word}" cannot compare {left.kind} with {right.kind}; '
            "labels are strings, so quote the value, as in metadata.labels.gpus == '2'"
        )

    def _check_membership(self, word: str, left: Term, right: Term) -> None:
        if right.kind is Kind.LABELS and left.kind is Kind.STRING:
            self._reads(left.literal)
        elif right.kind is not Kind.LIST or left.kind not in _SCALARS or right.item_kinds - {left.kind}:
            others = sorted(right.item_kinds - {left.kind})
            place = f"a list that holds {others[0]}" if others else right.kind
            raise UsageError(
                f'"{word}" cannot look for {left.kind} in {place}; '
                f"write metadata.labels.pool {word} ['a', 'b'] or 'pool' {word} metadata.labels"
            )

    def _choice(self, parts: list[Syntax]) -> Term:
        test = self.boolean(parts[0], 'what stands before "?"')
        # `a ?: b` is short for `a ? a : b`.
        yes = self._term(parts[1]) if len(parts) == 3 else Term(Kind.BOOLEAN, lambda _: True)
        no = self._term(parts[-1])
        if yes.kind is not no.kind:
            raise UsageError(
                f'"?:" gives {yes.kind} or {no.kind}; make both sides alike, as in a ? b : false'
            )
        return Term(
            yes.kind,
            lambda labels: (yes if test(labels) else no).evaluate(labels),
            item_kinds=yes.item_kinds | no.item_kinds,
        )


def _name(name: str) -> Term:
    if name in ("true", "false"):
        return Term(Kind.BOOLEAN, lambda _: name == "true")
    if name == "metadata":
        return Term(Kind.METADATA, lambda labels: labels)
    if name == "nil":
        raise UsageError("a label is never nil: a missing one reads as ''; write 'pool' in metadata.labels")
    raise UsageError(f"unknown name {quoted(name)}: there is only metadata.labels; {RIGHT_FORM}")


def _label(key: Term) -> Term:
    return Term(Kind.STRING, lambda labels: labels.get(key.evaluate(labels), ""))


def _negation(term: Term) -> Term:
    if term.kind is not Kind.BOOLEAN:
        raise UsageError(
            f'"not" binds tighter than == and in, so here it is applied to {term.kind}; '
            "write not (metadata.labels.a == 'b')"
        )
    return Term(Kind.BOOLEAN, lambda labels: not term.evaluate(labels))


def _matcher(literal: str | None) -> Test:
    if literal is not None:
        search = searcher(literal)
        return lambda text, _: search(text)

    def matches(text: str, pattern: str) -> bool:
        try:
            return searcher(pattern)(text)
        except UsageError:  # It came from a node's label, which must not stop the operator.
            return False

    return matches
