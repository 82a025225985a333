"""Reads points from text as people save it: a table, tuples, or a log of threads."""

import codecs
import csv
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from snugmap.domain.fields import COORDINATES
from snugmap.domain.points import MAX_POINT_BYTES, MAX_POINTS, Point, as_points
from snugmap.errors import BadInput, TooLarge

_MAX_WORD = 40
_FEWER = "the first few hundred usually settle a law"

_DIGIT = re.compile(r"(?<![\w.])\.?\d")  # that opens a number, and is not part of a name
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_COMMENT = re.compile(r"(?:^|(?<=[\s,;)\]}]))(?:#(?!\d|N/A|[A-Z/0]+[!?])|//|%)")
_TUPLE = re.compile(r"[(\[{]([^()\[\]{}]*)[)\]}]")
_ARROW = re.compile(r"[-=]{1,3}>|[→↦]")
_INDEX_WORD = (
    r"(?:linear|global)?[ _]?(?:index|idx|thread|tid|id|rank|lambda|λ)[ _]?(?:idx?|index)?"
)
# As in `map(7) =`, `tid=7`, `Thread 7:` or `7 (1, 3)`.
_LABEL = re.compile(
    rf"(?i)[a-z_]\w*[(\[](\d+)[)\]] *[=:]|\[?{_INDEX_WORD}[ =:#]*(\d+)\b\]?[ =:,]*"
    r"|[a-z_ ]*#?(\d+)\s*(?::|[=,;.)]?\s*(?=\"?[(\[{]))"
)
_FIELD_NAME = re.compile(r"""["']?\b([A-Za-z_][\w.]{0,31})["']? ?[=:]""")
_WRAPPED = re.compile(r"\b(?:np|numpy)\.u?int\d*\(([-\d]+)\)")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_NOISE = re.compile(r"```.*|sep=.|[-|:=+ ]*|[\s()\[\]{},;\"']*(?:dtype=[\w.]+\))?")
_ELLIPSIS = re.compile(r"(?:\.\.\.|…)(?=[\s,)\]}]{0,9}$)")


class _Row(NamedTuple):
    place: str
    label: int | None  # the index, if the line gives one
    cells: list[str]
    bare: bool  # only its position can tell an index from a coordinate


def parse_points(data: bytes) -> tuple[Point, ...]:
    if len(data) > MAX_POINT_BYTES:
        raise TooLarge(f"a file of points may have at most {MAX_POINT_BYTES:,} bytes; {_FEWER}")
    header, rows = _table(_decoded(data))
    if not rows:
        raise BadInput("has neither the keys of a spec nor any points")
    if len(rows) == 1 and len(rows[0].cells) > len(COORDINATES):
        _require_few(len(rows[0].cells))
        rows = [_Row(rows[0].place, None, [cell], False) for cell in rows[0].cells]
    rows = _in_order(_by_header(rows, header))
    return as_points([(row.place, [_number(row, cell) for cell in row.cells]) for row in rows])


def _require_few(points: int) -> None:
    if points > MAX_POINTS:
        raise TooLarge(f"has more than {MAX_POINTS:,} points; {_FEWER}")


def _decoded(data: bytes) -> str:
    """Spreadsheets and PowerShell write UTF-16, with a mark."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"byte {error.start} is not UTF-8; save the file as UTF-8") from error
    text = text.replace("\xa0", " ").replace("\N{MINUS SIGN}", "-")
    return _WRAPPED.sub(r"\1", _COLOURS.sub("", re.sub(r"\r\n?", "\n", text)))


def _table(text: str) -> tuple[list[str], list[_Row]]:
    """The names of the columns are the last line of words before the first point."""
    header: list[str] = []
    rows: list[_Row] = []
    gap = None
    for place, whole in _lines(text):
        line, *comment = (part.strip() for part in _COMMENT.split(whole, maxsplit=1))
        if not line and comment and not rows:  # as NumPy writes a header
            names = _split(comment[0].lower())
            known = all(name in tuple(COORDINATES) or _is_index(name) for name in names)
            header = names if known else header
        line, elided = _ELLIPSIS.subn("", line)
        if not _NOISE.fullmatch(line):
            if gap:
                raise BadInput(f"{gap}: leaves points out; give the first points, without a gap")
            if rows or _DIGIT.search(line):
                for row in _rows(place, line):
                    rows.append(row)
                    _require_few(len(rows))
            else:
                header = _split(line.lower())
        gap = place if elided and rows else gap
    return header, rows


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """A point that is spread over lines, as in indented JSON, counts as one."""
    spread = re.compile(r"(?m)^[ \t]*[(\[{][ \t]*\n(?:[^()\[\]{}\n,]*,?[ \t]*\n){1,4}[ \t]*[)\]}]")
    text = spread.sub(lambda found: found[0].replace("\n", " ") + "\n" * found[0].count("\n"), text)
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.strip(" "):
            yield f"line {number}", line


def _split(line: str) -> list[str]:
    delimiter = next((mark for mark in ";,|" if mark in line), None)
    if not delimiter:
        return [cell.strip("\"'()[]") for cell in line.split()]
    try:
        (cells,) = csv.reader([line.strip("|")], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise BadInput(str(error)) from error
    cells = [cell.strip(" \t'()[]{}") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(place: str, line: str) -> Iterator[_Row]:
    label = None
    if len(sides := _ARROW.split(line)) == 2:
        labels = re.findall(r"(?<![\w.])\d{1,18}\b", sides[0])
        if len(labels) != 1:
            raise BadInput(f"{place}: must have one index before its arrow")
        label, line = int(labels[0]), sides[1]
    elif found := _LABEL.match(line[: 2 * _MAX_WORD]):
        label, line = int(found[found.lastindex or 0]), line[found.end() :]
    groups = _TUPLE.findall(line)
    if groups and _DIGIT.search(_TUPLE.sub(" ", line)):
        raise BadInput(f"{place}: has a number outside its brackets that is not a leading index")
    if label is not None and len(groups) > 1:
        raise BadInput(f"{place}: has one index and {len(groups)} points")
    for group in groups or [line]:
        names = [name.lower() for name in _FIELD_NAME.findall(group)]
        row = _Row(place, label, _split(_FIELD_NAME.sub(" ", group)), label is None and not groups)
        yield _by_header([row], names)[0] if len(names) == len(row.cells) > 0 else row


def _number(row: _Row, cell: str) -> int | float:
    if len(cell) > _MAX_WORD or not _NUMBER.fullmatch(cell):
        text = repr(cell[:_MAX_WORD]) if cell else "an empty cell"
        raise BadInput(f"{row.place}: {text} is not a number")
    return int(cell) if cell.lstrip("+-").isdigit() else float(cell)


def _is_index(name: str) -> bool:
    return bool(re.fullmatch(f"{_INDEX_WORD}|#|unnamed: 0|", name))


def _counts(rows: list[_Row]) -> bool:
    """Whether the first of several columns is 0, 1, 2, ... or 1, 2, 3, ..."""
    if len(rows) < 3 or not all(row.bare and len(row.cells) > 1 for row in rows):
        return False
    column = [_NUMBER.fullmatch(row.cells[0]) and _number(row, row.cells[0]) for row in rows]
    return any(column == list(range(start, start + len(rows))) for start in (0, 1))


def _by_header(rows: list[_Row], header: list[str]) -> list[_Row]:
    """Columns named x, y, z and w come first. Beside those, a column of words is left out."""
    first, width = rows[0], len(rows[0].cells)
    if len(header) == width - 1 and header and _counts(rows):
        header = ["", *header]  # R and pandas print no name above the indices
    named = list(map(header.index, takewhile(header.__contains__, COORDINATES)))
    if len(header) != width and not (first.bare and len(named) > 1):
        header, named = [], []  # it was a title
    indices = [n for n, name in enumerate(header) if len(header) > 1 and _is_index(name)]
    others = [n for n in range(len(header)) if n not in named + indices]
    if len(named) > 1:
        others = [
            n for n in others if any(_NUMBER.match("".join(r.cells[n : n + 1])) for r in rows)
        ]
    if not indices and 0 not in named and _counts(rows):
        if others[:1] != [0] or len(named) < 2:
            raise BadInput(
                "the first column counts the lines, so it may be an index or a coordinate; "
                "name the columns in a first line, as in `index,x,y` or `x,y,z`"
            )
        indices = [others.pop(0)]
    if not header or (indices and first.label is not None):
        return rows
    return [_picked(row, header, named + others, indices[-1:]) for row in rows]


def _picked(row: _Row, header: list[str], kept: list[int], index: list[int]) -> _Row:
    if not max(kept + index) < len(row.cells) <= len(header):
        raise BadInput(f"{row.place}: must have a cell for each of the {len(header)} columns")
    label = _number(row, row.cells[index[0]]) if index else row.label
    if isinstance(label, float) and not label.is_integer():
        raise BadInput(f"{row.place}: the index {label} is not an integer")
    cells = [row.cells[n] for n in kept]
    return _Row(row.place, None if label is None else int(label), cells, False)


def _in_order(rows: list[_Row]) -> list[_Row]:
    """Threads print in any order. Their indices must count from 0 or 1."""
    if all(row.label is None for row in rows):
        return rows
    if unlabelled := [row for row in rows if row.label is None]:
        raise BadInput(f"{unlabelled[0].place}: has no index, and other lines do")
    rows = sorted(rows, key=lambda row: row.label or 0)
    for index, row in enumerate(rows, int(rows[0].label == 1)):
        if row.label != index:
            fault = "is given twice" if row.label == index - 1 else f"comes with no index {index}"
            raise BadInput(f"{row.place}: the index {row.label} {fault}")
    return rows
