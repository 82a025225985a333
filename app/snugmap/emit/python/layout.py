"""Breaks long statements of printed Python, at the operators that bind least."""

import re
from collections.abc import Iterator
from itertools import pairwise

from snugmap.emit.render import indented

WIDTH = 100

# Loosest first. A line may start where one of these matches, outside brackets.
_BREAKS = [
    re.compile(pattern)
    for pattern in ("(?<=,) ", " else ", " or ", " and ", r" \| ", " & ", " [<=]=? ", " [-+] ")
]
_BRACKET = re.compile(r"[][()]")
_STATEMENT = re.compile(r"( *)(return |(?:el)?if |while |[\w., ]+ = )(.*?)(:?)")


def _groups(text: str) -> Iterator[tuple[int, int]]:
    """What lies inside each outermost pair of brackets."""
    depth = start = 0
    for bracket in _BRACKET.finditer(text):
        depth += 1 if bracket[0] in "([" else -1
        if depth == 1 and bracket[0] in "([":
            start = bracket.end()
        elif not depth:
            yield start, bracket.start()


def _broken(text: str, room: int) -> list[str]:
    if len(text) <= room:
        return [text]
    groups = list(_groups(text))
    outside = list(text)
    for start, end in groups:
        outside[start:end] = "_" * (end - start)
    for pattern in _BREAKS:
        if cuts := [found.start() for found in pattern.finditer("".join(outside))]:
            pieces = (text[a:b].strip() for a, b in pairwise([0, *cuts, len(text)]))
            return [line for piece in pieces for line in _broken(piece, room)]
    if not groups or room < WIDTH // 4:
        return [text]
    start, end = max(groups, key=lambda group: group[1] - group[0])
    return [text[:start], *indented(_broken(text[start:end], room - 4)), text[end:]]


def folded(line: str) -> list[str]:
    """The statement may hold no comment, and no string with a space or a bracket."""
    statement = _STATEMENT.fullmatch(line) if len(line) > WIDTH else None
    if not statement:
        return [line]
    margin, head, value, colon = statement.groups()
    lines = _broken(value, WIDTH - len(margin + head))
    if all(inner.startswith(" ") for inner in lines[1:-1]) and lines[-1].startswith((")", "]")):
        lines = [head + lines[0], *lines[1:-1], lines[-1] + colon]
    else:
        lines = [f"{head}(", *indented(_broken(value, WIDTH - len(margin) - 4)), f"){colon}"]
    return [margin + part for part in lines]
