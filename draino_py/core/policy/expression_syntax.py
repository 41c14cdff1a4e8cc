"""The syntax of label expressions: text into a tree of bounded size and depth."""

import re
from functools import cache
from typing import TypeAlias

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from draino_py.core.errors import UsageError
from draino_py.core.text import quoted

MAX_LENGTH = 32_768
MAX_DEPTH = 64
RIGHT_FORM = "write an expression such as metadata.labels['pool'] == 'gpu'"

Syntax: TypeAlias = Tree[Token]

# Chains are flat lists, so that a long one is not a deep tree.
_GRAMMAR = r"""
?start: choice
?choice: any_of | any_of "?" [choice] ":" choice
?any_of: all_of (("or" | "||") all_of)*
?all_of: comparison (("and" | "&&") comparison)*
?comparison: unary (operator unary)*
!operator: "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" | "not" "in"
         | "matches" | "contains" | "startsWith" | "endsWith"
?unary: path | ("not" | "!") unary -> negation
?path: atom (member | index)*
member: MEMBER
index: "[" choice "]"
?atom: STRING -> string
     | NUMBER -> number
     | NAME -> name
     | "len" "(" choice ")" -> length
     | "(" choice ")" -> group
     | "[" (choice ("," choice)* ","?)? "]" -> array

// No key may have - or / after a dot. They are read so that the refusal can show the whole key.
MEMBER: /\.\s*\w[\w\/-]*/
STRING: /'(?:[^'\\\n]|\\.)*'/ | /"(?:[^"\\\n]|\\.)*"/
NUMBER: /[0-9]+(\.[0-9]+)?/
NAME: /[^\W\d]\w*/
%ignore /\s+/
"""

_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|.)")
_SHORT_ESCAPES = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", maybe_placeholders=False)


def parse_syntax(text: str) -> Syntax:
    if len(text) > MAX_LENGTH:
        raise UsageError(f"the expression has {len(text):,} characters, and the limit is {MAX_LENGTH:,}")
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise UsageError(f"{quoted(text)} ends too early; {RIGHT_FORM}") from None
        at = error.pos_in_stream or 0
        problem = "unclosed string" if text[at] in "'\"" else "unexpected"
        raise UsageError(f"{problem} {quoted(text[at:])} at character {at + 1}; {RIGHT_FORM}") from None
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in branches(node)]
    if level:
        raise UsageError(f"the expression is nested too deeply: the limit is {MAX_DEPTH} levels")
    return tree


def branches(node: Syntax) -> list[Syntax]:
    return [child for child in node.children if isinstance(child, Tree)]


def words(node: Syntax) -> str:
    """The text of a node that holds only tokens."""
    return " ".join(map(str, node.children))


def unquote(literal: str) -> str:
    return _ESCAPE.sub(_unescape, literal[1:-1])


def _unescape(match: re.Match[str]) -> str:
    escape = match[1]
    if escape in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[escape]
    if len(escape) > 1:
        code = int(escape, 8) if escape[0].isdigit() else int(escape[1:], 16)
        if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
            return chr(code)
    raise UsageError(f"{quoted(match[0])} is not an escape; for a backslash write two, as in '\\\\d+'")
