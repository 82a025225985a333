"""Reads points from text as people save it: a table, tuples, or a log of threads."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from snugmap.domain.fields import COORDINATES
from snugmap.domain.points import MAX_POINTS, Point, as_points
from snugmap.errors import BadInput, TooLarge

MAX_POINT_BYTES = 2**20
_MAX_DIGITS = 40
_FEWER = "the first few hundred usually settle a law"

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_TUPLE = re.compile(r"[(\[{]([^()\[\]{}]*)[)\]}]")
_ARROW = re.compile(r"-+>|=+>|[→↦]")
_INDEX_WORDS = (
    r"(?:linear|global)?[ _]?(?:index|idx|thread|tid|id|rank|lambda|λ)[ _]?(?:id|idx|index)?"
)
# As in `Thread 7:`, `7:`, `tid=7` or `map(7) =`.
_LABEL = re.compile(
    rf"(?i)(?:[a-z_]\w*[(\[](\d+)[)\]] *[=:]|\[?{_INDEX_WORDS}[ =:#]*(\d+)\b\]?[ =:]*"
    r"|[a-z_ ]*#?(\d+) *(?::|= *(?=[(\[{])|[.)]? +(?=[(\[{])|[,;] *\"?(?=[(\[{])))"
)
_WRAPPER = re.compile(r"\b(?:np|numpy)\.u?int\d*\(([-\d]+)\)")
_FIELD_NAME = re.compile(r"""["']?\b([A-Za-z_][\w.]{0,63})["']? *[=:]""")
_NOISE = re.compile(r"(?:[A-Za-z_][\w.]*\(|[\s()\[\]{},;\"'])*(?:dtype=[\w.]+\))?")


class _Row(NamedTuple):
    place: str
    label: int | None  # the index, if the line gives one
    values: list[int | float]
    bare: bool  # nothing but its position tells an index from a coordinate


def parse_points(data: bytes) -> tuple[Point, ...]:
    if len(data) > MAX_POINT_BYTES:
        raise TooLarge(f"a file of points may have at most {MAX_POINT_BYTES:,} bytes; {_FEWER}")
    header: list[str] = []
    rows: list[_Row] = []
    gap = None
    for place, line in _lines(_decoded(data)):
        if re.fullmatch(r"[\s,)\]}]*(\.\.\.|…)[\s,)\]}]*", line):
            gap = place
        elif _NOISE.fullmatch(line):
            continue
        elif gap:
            raise BadInput(f"{gap}: leaves points out; give the first points, without gaps")
        elif not rows and not re.search(r"(?<![\w.])\d", line):
            header = _cells(line.lstrip("#/% ").lower())
        elif not line.startswith(("#", "//", "%")):
            rows += _rows(place, line)
        if len(rows) > MAX_POINTS:
            raise TooLarge(f"has more than {MAX_POINTS:,} points; {_FEWER}")
    if not rows:
        raise BadInput("has neither the keys of a spec nor any points")
    if len(rows) == 1 and len(rows[0].values) > len(COORDINATES):
        if len(rows[0].values) > MAX_POINTS:
            raise TooLarge(f"has more than {MAX_POINTS:,} points; {_FEWER}")
        rows = [rows[0]._replace(label=None, values=[value]) for value in rows[0].values]
    rows = _in_order(_by_header(rows, header))
    return as_points([(row.place, row.values) for row in rows])


def _decoded(data: bytes) -> str:
    """Spreadsheets and PowerShell write UTF-16, with a mark."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput(f"byte {error.start} is not UTF-8; save the file as UTF-8") from error


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Without comments, but for those before the first point, which may name the columns."""
    text = text.replace("\xa0", " ").replace("\N{MINUS SIGN}", "-")
    text = _WRAPPER.sub(r"\1", re.sub(r"\r\n?", "\n", text))
    pending: list[str] = []
    started = False
    for number, whole in enumerate(text.split("\n"), 1):
        line = re.split(r"(?<=[\s,;)\]}])(?:#(?!\d)|//)", whole.strip(), maxsplit=1)[0].strip()
        if (started and line.startswith(("#", "//", "%"))) or line.startswith(("```", "sep=")):
            continue
        if re.fullmatch(r"[-|:=+ ]*", line):  # the rule under a table's head
            continue
        started = started or (line[0] not in "#/%" and bool(re.search(r"(?<![\w.])\d", line)))
        # Indented JSON has a line for each number.
        if line in ("[", "(", "{"):
            yield from ((f"line {number}", held) for held in pending[1:])
            pending = [line]
        elif pending and re.fullmatch(r"[)\]}],?", line):
            yield f"line {number}", " ".join([*pending, line])
            pending = []
        elif pending and not re.search(r"[()\[\]{}]", line):
            pending.append(line)
        else:
            yield from ((f"line {number}", held) for held in pending[1:])
            yield f"line {number}", line
            pending = []
    yield from (("the last lines", held) for held in pending[1:])


def _cells(line: str) -> list[str]:
    marks = r"[,;\t|]" if re.search(r"[,;\t|]", line) else r"\s+"
    cells = [cell.strip(" \"'()[]") for cell in re.split(marks, line.strip("|"))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _rows(place: str, line: str) -> Iterator[_Row]:
    line = re.sub(r"[\s,]{0,9}(\.\.\.|…)(?=[\s)\]}]*$)", "", line)
    label = None
    if len(sides := _ARROW.split(line)) == 2:
        labels = re.findall(r"(?<![\w.])\d{1,18}\b", sides[0])
        if len(labels) != 1:
            raise BadInput(f"{place}: must have one index before its arrow")
        label, line = int(labels[0]), sides[1]
    elif found := _LABEL.match(line[:200]):
        label, line = int(found[found.lastindex or 0][:_MAX_DIGITS]), line[found.end() :]
    groups = _TUPLE.findall(line)
    if groups and re.search(r"(?<![\w.])\d", _TUPLE.sub(" ", line)):
        raise BadInput(f"{place}: has a number outside its brackets that is not a leading index")
    if label is not None and len(groups) > 1:
        raise BadInput(f"{place}: has one index and {len(groups)} points")
    for group in groups or [line]:
        names = _FIELD_NAME.findall(group)
        values = _numbers(place, _FIELD_NAME.sub(" ", group))
        row = _Row(place, label, values, label is None and not groups)
        yield _by_header([row], names)[0] if len(names) == len(values) else row


def _numbers(place: str, text: str) -> list[int | float]:
    cells = [
        cell.strip("\"' ") for cell in re.split(r"[,;|]", text.strip("\"'|,;)]} \t").lstrip("([{"))
    ]
    if len(cells) > 1 and not all(cells):
        raise BadInput(f"{place}: has an empty cell")
    words = [word.strip("\"'") for cell in cells for word in cell.split()]
    for word in words:
        if len(word) > _MAX_DIGITS or not _NUMBER.fullmatch(word):
            raise BadInput(f"{place}: {word[:_MAX_DIGITS]!r} is not a number")
    return [int(word) if word.lstrip("+-").isdigit() else float(word) for word in words]


def _by_header(rows: list[_Row], header: list[str]) -> list[_Row]:
    """Takes out the column of indices, and puts columns named x, y and z in that order."""
    width = len(rows[0].values)
    if len(header) == width - 1 and rows[0].bare and _counts(rows):
        header = ["", *header]  # R and pandas print no name above the indices
    if len(header) != width or any(len(row.values) != width for row in rows):
        if width > 1 and len(rows) > 2 and rows[0].bare and _counts(rows):
            raise BadInput(
                "the first column counts the lines, so it may be an index or a coordinate; "
                "add a header line, as in `index,x,y` or `x,y,z`"
            )
        return rows
    columns = {name: n for n, name in enumerate(header)}
    indices = [n for name, n in columns.items() if re.fullmatch(f"{_INDEX_WORDS}|#|", name)]
    if not indices and width > 1 and header[0] not in tuple(COORDINATES) and len(rows) > 2:
        indices = [0] * (_counts(rows) or set(header[1:]) == set(COORDINATES[: width - 1]))
    kept = [n for n in range(width) if n not in indices] or [0]
    if {header[n] for n in kept} == set(COORDINATES[: len(kept)]):
        kept = [columns[name] for name in COORDINATES[: len(kept)]]
    return [
        row._replace(
            label=_index(row, indices[-1]) if indices and width > 1 else row.label,
            values=[row.values[n] for n in kept],
            bare=False,
        )
        for row in rows
    ]


def _index(row: _Row, column: int) -> int:
    if row.values[column] % 1:
        raise BadInput(f"{row.place}: the index {row.values[column]} is not an integer")
    return int(row.values[column])


def _counts(rows: list[_Row]) -> bool:
    column = [row.values[:1] for row in rows]
    return any(column == [[start + n] for n in range(len(rows))] for start in (0, 1))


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
