"""`--node-label-expr`: the part of antonmedv/expr that makes sense over a node's labels."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from draino_py.core.errors import UsageError
from draino_py.core.text import quoted

_SELECTOR = re.compile(r"(?!metadata\b)([\w./-]{1,317}) ?(==?|!=) ?([\w.-]{0,63})(,.*)?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Expression:
    """A `LabelFilter`. Two are equal if their texts are."""

    text: str
    keys: frozenset[str] | None
    _evaluate: Callable[[Mapping[str, str]], bool] = field(compare=False, repr=False)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return self._evaluate(labels)

    def __str__(self) -> str:
        return self.text


def parse_expression(text: str) -> Expression:
    text = text.strip()
    try:
        return _compile(text)
    except UsageError as error:
        raise UsageError(_kept_quotes(text) or _selector(text) or str(error)) from None


def _compile(text: str) -> Expression:
    # Imported here so that lark is loaded only by those who give an expression.
    from draino_py.core.policy.expression_compiler import Compiler
    from draino_py.core.policy.expression_syntax import parse_syntax

    compiler = Compiler()
    evaluate = compiler.boolean(parse_syntax(text), "the result")
    return Expression(text, compiler.keys, evaluate)


def _kept_quotes(text: str) -> str | None:
    if not text.startswith(("'", '"')) or text[-1] != text[0]:
        return None
    try:
        _compile(text[1:-1])
    except UsageError:
        return None
    return (
        "the outer quotes are part of the value, as a YAML list keeps them; "
        f"remove them, leaving what is inside {quoted(text[1:-1])}"
    )


def _selector(text: str) -> str | None:
    if not (match := _SELECTOR.fullmatch(text)):
        return None
    key, sign, value, _ = match.groups()
    advice = f"{quoted(text)} is a label selector, not an expression; write metadata.labels['{key}']"
    if sign == "!=":
        return f"{advice} != '{value}'"
    return f"{advice} == '{value}', or use --node-label={key}={value}"
