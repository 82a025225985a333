"""Splits C, C++ or CUDA into tokens that know their line, and expands macros.

What a directive means is left to the reader: `check` evaluates an `#if`, and `loops` cannot.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from snugmap.domain.syntax import MAX_DEPTH
from snugmap.errors import BadInput

CLOSERS = {"(": ")", "[": "]", "{": "}"}

_MAX_PASTED = 256
_SPLICE = "\0"  # stands for a backslash at the end of a line
_TOKEN = re.compile(
    r"""(?P<space> [^\S\n]+ | \0 | //[^\n]* | /\*.*?\*/ ) | \n | /\*
    | R"(?P<fence>\w{0,16})\(.*?(?:\)(?P=fence)"|\Z)
    | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n]){0,8}'
    | \.?[0-9](?:[eEpP][+-]|'?\w|\.)* | \w+
    | <<= | >>= | \.\.\. | :: | -> | \+\+ | -- | << | >> | && | \|\| | \#\# | [-+*/%&|^<>=!]= | .
    """,
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    text: str
    line: int
    spaced: bool = True  # from the token before it
    conditional: bool = False  # under an #if that is not evaluated
    final: bool = False  # a macro's name inside its own expansion, which is never expanded

    @property
    def is_name(self) -> bool:
        return self.text.replace(".", "_").isidentifier() and self.text[0] != "."


Tokens = Sequence[Token]


class _Macro(NamedTuple):
    body: Tokens
    parameters: list[str] | None = None
    is_variadic: bool = False  # whether its last parameter takes all that is left


def words(text: str, line: int) -> list[Token]:
    return [Token(word, line) for word in text.split()]


def spelled(tokens: Tokens) -> str:
    return " ".join(token.text for token in tokens)


def closing(tokens: Tokens, start: int) -> int:
    """The position of the bracket that closes the one at `start`, which may be `<`."""
    opener, depth = tokens[start].text, 0
    closer = CLOSERS.get(opener, ">")
    for position in range(start, len(tokens)):
        depth += (tokens[position].text == opener) - (tokens[position].text == closer)
        if depth > MAX_DEPTH:
            raise BadInput(f"line {tokens[position].line}: is nested more than {MAX_DEPTH} deep")
        if not depth:
            return position
    raise BadInput(f"line {tokens[start].line}: `{opener}` is never closed")


def split_lines(source: str) -> list[list[Token]]:
    """The logical lines, which a comment or a backslash may carry over several of the file's."""
    lines: list[list[Token]] = [[]]
    number, spaced = 1, True
    for match in _TOKEN.finditer(re.sub(r"\\[ \t]*\n", _SPLICE, source)):
        text = match[0]
        if text == "/*":
            raise BadInput(f"line {number}: `/*` is never closed")
        if text == "\n":
            lines.append([])
        elif not match["space"]:
            lines[-1].append(Token(text, number, spaced))
        spaced = bool(match["space"]) or text == "\n"
        number += text.count("\n") + text.count(_SPLICE)
    return [line for line in lines if line]


class Macros:
    """The definitions so far. All their expansions together may come to `most` tokens."""

    def __init__(self, most: int) -> None:
        self._macros: dict[str, _Macro] = {}
        self._most = self._left = most

    def __contains__(self, name: str) -> bool:
        return name in self._macros

    def define(self, name: str, rest: Tokens) -> None:
        """`rest` is what follows the name in a #define."""
        if not rest or rest[0].text != "(" or rest[0].spaced:
            self._macros[name] = _Macro(rest)
            return
        end = closing(rest, 0)
        names = ["__VA_ARGS__" if token.text == "..." else token.text for token in rest[1:end:2]]
        self._macros[name] = _Macro(rest[end + 1 :], names, rest[end - 1].text == "...")

    def undefine(self, name: str) -> None:
        self._macros.pop(name, None)

    def spend(self, work: int, line: int) -> None:
        self._left -= work
        if self._left < 0:
            raise BadInput(f"line {line}: preprocessing comes to more than {self._most:,} tokens")

    def expand(self, tokens: Tokens) -> list[Token]:
        if tokens:
            self.spend(len(tokens), tokens[-1].line)
        return self._rescanned(tokens, frozenset())

    def _rescanned(self, tokens: Tokens, hidden: frozenset[str]) -> list[Token]:
        output: list[Token] = []
        position = 0
        while position < len(tokens):
            token, position = tokens[position], position + 1
            if token.text in hidden:
                token = token._replace(final=True)
            macro = None if token.final else self._macros.get(token.text)
            called = position < len(tokens) and tokens[position].text == "("
            if macro is None or (macro.parameters is not None and not called):
                output.append(token)
                continue
            if len(hidden) > MAX_DEPTH:
                raise BadInput(f"line {token.line}: macros are nested more than {MAX_DEPTH} deep")
            given: dict[str, list[Token]] = {}
            if macro.parameters is not None:
                end = closing(tokens, position)
                self.spend(end - position, token.line)
                given = _arguments(token, macro, tokens[position + 1 : end])
                position = end + 1
            body = _pasted(self._substituted(token, macro.body, given, hidden))
            output += self._rescanned(body, hidden | {token.text})
        return output

    def _substituted(
        self, use: Token, body: Tokens, given: dict[str, list[Token]], hidden: frozenset[str]
    ) -> list[Token]:
        """An empty argument leaves a token with no text, for ## to act on."""
        output: list[Token] = []
        expanded: dict[str, list[Token]] = {}
        for position, (name, _, spaced, *_) in enumerate(body):
            if name not in given:
                parts = [use._replace(text=name, spaced=spaced)]
            elif any(near.text == "##" for near in body[max(0, position - 1) : position + 2]):
                parts = given[name] or [use._replace(text="")]
            elif name in expanded:
                parts = expanded[name]
            else:
                parts = expanded[name] = self._rescanned(given[name], hidden)
            self.spend(len(parts) or 1, use.line)
            output += parts
        return output


def _arguments(use: Token, macro: _Macro, inside: Tokens) -> dict[str, list[Token]]:
    names = macro.parameters or []
    values: list[list[Token]] = [[]] if inside or names else []
    depth = 0
    for token in inside:
        depth += (token.text == "(") - (token.text == ")")
        if token.text == "," and not depth and not (macro.is_variadic and values[len(names) - 1 :]):
            values.append([])
        else:
            values[-1].append(token)
    if macro.is_variadic and len(values) == len(names) - 1:
        values.append([])
    if len(values) != len(names):
        counts = f"takes {len(names)} arguments, and is given {len(values)}"
        raise BadInput(f"line {use.line}: the macro {use.text[:40]} {counts}")
    return dict(zip(names, values, strict=True))


def _pasted(tokens: Tokens) -> list[Token]:
    output: list[Token] = []
    for token in tokens:
        if len(output) < 2 or output[-1].text != "##":
            output.append(token)
        elif (left := output[-2]).text == ",":  # GNU C drops a comma before an empty argument
            output[-2:] = [left, token] if token.text else []
        elif len(left.text) + len(token.text) <= _MAX_PASTED:
            output[-2:] = [left._replace(text=left.text + token.text, final=False)]
        else:
            raise BadInput(f"line {token.line}: ## makes a name of over {_MAX_PASTED} characters")
    return [token for token in output if token.text]
