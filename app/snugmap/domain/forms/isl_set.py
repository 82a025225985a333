"""Reads a set in isl's notation, with isl's own parser."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from tempfile import TemporaryFile
from typing import IO

import islpy as isl

from snugmap.domain.fields import MAX_TEXT
from snugmap.domain.forms.reading import Reading
from snugmap.domain.sets import PARAM, SET, to_cond
from snugmap.domain.syntax import MAX_DEPTH, ExpressionReader
from snugmap.errors import BadInput
from snugmap.ir.symbolic import to_test

_WARN = 0  # ISL_ON_ERROR_WARN
_NAME = r"[A-Za-z_]\w*"
_ADVICE = {
    "unknown identifier": "list parameters before the set, as in [n] -> { ... }",
    "expecting constant value": "a parameter that multiplies or divides needs a value in `fix`",
    "'=='": "isl writes equality as =",
}


def read_isl(reading: Reading) -> None:
    text = re.sub(r"#.*", "", reading.given.source)
    _check_text(text)
    head, brace, body = text.partition("{")
    fixed = {n: v for n, v in reading.given.fixed.items() if n in re.findall(_NAME, head)}

    def filled(word: re.Match[str]) -> str:
        """isl takes no parameter as a factor or a divisor, so fixed ones become numbers first."""
        factor = f"{word[1]}*" if word[1] else ""
        power = min(int(word[3] or 1), 64)
        return f"{factor}{fixed[word[2]] ** power}" if word[2] in fixed else word[0]

    text = head + brace + re.sub(rf"(\d+[ \t]*)?({_NAME})(?:\s*\^\s*(\d+))?", filled, body)
    _check_text(text)
    points = _parse(text).flatten()
    if not points.dim(SET):
        raise BadInput("isl: the set has no coordinates; list them, as in { [i, j] : ... }")
    for position in range(points.dim(PARAM)):
        reading.parameter(points.get_dim_name(PARAM, position) or f"p{position}")
    reading.keep_parameters(reading.parameters)
    for axis in range(points.dim(SET)):
        written = points.get_dim_name(SET, axis) or f"x{axis}"
        reading.aliases.setdefault(written, reading.add_variable(written, "isl").value)
    names = reading.parameters + reading.variables
    reading.where = to_test(to_cond(points.coalesce(), names))


def _check_text(text: str) -> None:
    """Refuses what isl would pass over in silence, or spend long on."""

    def refuse(found: re.Match[str], cause: str) -> BadInput:
        line = text.count("\n", 0, found.start(1)) + 1
        return BadInput(f"isl, line {line}: `{found[1][:20]}` {cause}")

    if (length := len(" ".join(text.split()))) > MAX_TEXT:
        raise BadInput(f"isl: has {length:,} characters; the limit is {MAX_TEXT:,}")
    if max(accumulate((c in "([") - (c in ")]") for c in text), default=0) > MAX_DEPTH:
        raise BadInput(f"isl: nested more than {MAX_DEPTH} deep")
    if found := re.search(r'([^\s!-~]|["$@]|\b(?i:rat|nan|infty|infinity)\b)', text, re.ASCII):
        raise refuse(found, "cannot be used in a set of integer points")
    if found := re.search(r"\}[\s;]*([^\s;]+)", text):
        raise refuse(found, "follows the set; join several parts with ; inside one pair of braces")
    if found := re.search(r"(\^)(?!\s*\d+\b(?!\s*\^))", text):
        raise refuse(found, "must have a plain number as its exponent")
    limit = ExpressionReader.max_constant
    for found in re.finditer(r"\b((\d+)(?:\s*\^\s*(\d+))?)", text):
        if int(found[2]) ** min(int(found[3] or 1), 64) > limit:
            raise refuse(found, f"is beyond the limit for constants, {limit:,}")


@contextmanager
def _complaints() -> Iterator[IO[bytes]]:
    """isl gives the place and the cause of a syntax error only on standard error."""
    mode, standard_error = isl.DEFAULT_CONTEXT.get_on_error(), os.dup(2)
    with TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        isl.DEFAULT_CONTEXT.set_on_error(_WARN)
        try:
            yield file
        finally:
            isl.DEFAULT_CONTEXT.set_on_error(mode)
            os.dup2(standard_error, 2)
            os.close(standard_error)


def _parse(text: str) -> isl.Set:
    with _complaints() as file:
        try:
            return isl.Set(text)
        except isl.Error:
            file.seek(0)
            complaint = file.read().decode(errors="replace")
    found = re.search(r"syntax error \((\d+), \d+\): (.*)(?:\ngot (.*))?", complaint)
    if not found:
        raise BadInput(
            "isl: must be one set, as in [n] -> { [i, j] : 0 <= j <= i < n }, "
            "and neither a map nor parts with different tuples"
        )
    cause = found[2] + (f", at {found[3].split()[-1][:70]}" if found[3] else "")
    advice = "".join(f"; {advice}" for sign, advice in _ADVICE.items() if sign in cause)
    raise BadInput(f"isl, line {found[1]}: {cause}{advice}")
