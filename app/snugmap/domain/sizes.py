"""Sizes as users write them."""

import re

from snugmap.errors import BadInput


def read_sizes(size: list[str] | None, more: list[str] | None) -> dict[str, list[int]]:
    words = [*(size or ()), *(more or ())]
    wishes = {}
    for part in filter(None, re.split(r"[\s,]+(?=\w+\s*=)", " ".join(words).strip())):
        found = re.fullmatch(r"(\w+)\s*=\s*(-?\d{1,18}(?:\s*,\s*-?\d{1,18}){0,999})", part)
        if not found:
            raise BadInput(f"--size: {part[:80]!r} must be a name and an integer, as in n=8")
        if found[1] in wishes:
            raise BadInput(f"--size: {found[1][:64]} is given twice")
        wishes[found[1]] = list(map(int, found[2].split(",")))
    return wishes


def size_text(size: dict[str, list[int]]) -> str:
    return " ".join(f"{name}={','.join(map(str, values))}" for name, values in size.items())
