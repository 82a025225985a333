"""Applies the directives of a whole C file: its conditions, and its macros."""

import re
from collections.abc import Callable

from snugmap.domain.c_text import Macros, Token, spelled, words
from snugmap.errors import BadInput

MAX_TOKENS = 100_000

_CONDITION_TOKENS = 200  # what parsing an #if counts as


class Preprocessor:
    """`holds` evaluates the condition of an `#if`. Included files are not read."""

    def __init__(self, predefined: dict[str, str], holds: Callable[[list[Token]], bool]) -> None:
        self._macros, self._holds = Macros(MAX_TOKENS), holds
        for name, text in predefined.items():
            self._macros.define(name, words(text, 0))

    def run(self, lines: list[list[Token]]) -> list[Token]:
        output: list[Token] = []
        pending: list[Token] = []
        # For each open #if: True while its text counts, False until it may, None once it cannot.
        open_ifs: list[bool | None] = []
        for line in lines:
            active = not open_ifs or open_ifs[-1]
            if line[0].text != "#":
                pending += line if active else []
                continue
            output += self._macros.expand(pending)
            pending = []
            name, rest = (line[1].text if line[1:] else ""), line[2:]
            if name in ("if", "ifdef", "ifndef"):
                open_ifs.append(self._test(name, rest, line[0].line) if active else None)
            elif name in ("elif", "else", "endif"):
                if not open_ifs:
                    raise BadInput(f"line {line[0].line}: #{name} has no #if")
                waiting = open_ifs.pop() is False
                if name != "endif":
                    open_ifs.append(self._test(name, rest, line[0].line) if waiting else None)
            elif active:
                self._directive(name, rest, line[0].line)
        if open_ifs:
            raise BadInput(f"line {lines[-1][-1].line}: an #if has no #endif")
        return output + self._macros.expand(pending)

    def _test(self, directive: str, rest: list[Token], line: int) -> bool:
        if directive == "else":
            return True
        if not rest:
            raise BadInput(f"line {line}: #{directive} needs a condition")
        if directive in ("ifdef", "ifndef"):
            return (rest[0].text in self._macros) == (directive == "ifdef")
        self._macros.spend(_CONDITION_TOKENS, line)
        text = re.sub(
            r"\bdefined (?:\( (\w+) \)|(\w+))",
            lambda found: str(int((found[1] or found[2]) in self._macros)),
            spelled(rest),
        )
        tokens = self._macros.expand(words(text, line))
        self._macros.spend(8 * len(tokens), line)
        zero = Token("0", line)
        return self._holds([zero if token.text.isidentifier() else token for token in tokens])

    def _directive(self, name: str, rest: list[Token], line: int) -> None:
        if name == "include" and any(token.text == "tgmath" for token in rest):
            raise BadInput(
                f"line {line}: tgmath.h is not supported; write sqrtf for a float's root"
            )
        if name in ("include", "pragma", "warning", "line", ""):
            return
        if name == "error":
            raise BadInput(f"line {line}: #error is reached")
        if name not in ("define", "undef") or not rest:
            raise BadInput(f"line {line}: #{name[:40]} is not supported like this; comments use //")
        macro, body = rest[0].text, rest[1:]
        if name == "undef":
            self._macros.undefine(macro)
        else:
            self._macros.define(macro, body)
