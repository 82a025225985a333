"""Points as people save them."""

import io
import json
import random
import time

import numpy as np
import pytest

from snugmap.domain.spec import load_spec, parse_spec
from snugmap.errors import BadInput, TooLarge

POINTS = [(j - 2, 400 * i) for i in range(5) for j in range(i + 1)]


def lines(template, start=0):
    return "".join(template.format(k=k, x=x, y=y) + "\n" for k, (x, y) in enumerate(POINTS, start))


def by_numpy(**options):
    np.savetxt(text := io.StringIO(), POINTS, **options)
    return text.getvalue()


def shuffled(text):
    return "\n".join(random.Random(1).sample(text.splitlines(), len(POINTS)))


def loaded(folder, content, name="points.txt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_spec(folder / name)


SAVED = {
    "csv": lines("{x},{y}"),
    "header": "x,y\n" + lines("{x},{y}"),
    "other names": "row, col\n" + lines("{x}, {y}"),
    "swapped names": "Y,X\n" + lines("{y},{x}"),
    "more columns": "note,x,y,seen\n" + lines('"a, b",{x},{y},yes'),
    "tsv": "i\tj\n" + lines("{x}\t{y}"),
    "excel": ("sep=;\nx;y;\n" + lines('"{x}";"{y}";') + ";;\n")
    .replace("\n", "\r\n")
    .encode("utf-8-sig"),
    "utf-16": lines("{x}\t{y}").encode("utf-16"),
    "title": "My points\n\nx y\n" + lines("  {x}   {y}  # a remark"),
    "index column": "thread,i,j\n" + lines("{k},{x},{y}", 1),
    "index and x, y": "k,x,y\n" + lines("{k},{x},{y}"),
    "pandas": ",a,b\n" + lines("{k},{x}.0,{y}.0"),
    "printed frame": "    a    b\n" + lines("{k}  {x}  {y}"),
    "markdown": "| index | x | y |\n|---|--:|--:|\n" + lines("| {k} | {x} | {y} |"),
    "savetxt": by_numpy(header="x y"),
    "printed array": str(np.array(POINTS)),
    "array's repr": repr(np.array(POINTS, np.int32)),
    "numpy scalars": str([tuple(row) for row in np.array(POINTS)]),
    "tuples": lines("({x}, {y}),"),
    "list": f"points = {POINTS}",
    "elided": str(POINTS)[:-1] + ", ...]",
    "json": json.dumps(POINTS, indent=2),
    "objects": json.dumps([{"y": y, "x": x} for x, y in POINTS], indent=2),
    "c": "// the first points\n{\n" + lines("    {{{x}, {y}}},") + "};\n",
    "threads": lines("Thread {k} -> ({x}, {y})"),
    "threads in any order": shuffled(lines("Thread {k} → ({x}, {y})")),
    "fenced": "```\n" + lines("{k} => {x}, {y}") + "...\n```\n",
    "colons": lines("{k}: ({x}, {y})"),
    "calls": lines("map({k}) = ({x}, {y})"),
    "printf": lines("tid={k} y={y} x={x}"),
    "tuple cells": "index,point\n" + lines('{k},"({x}, {y})"'),
}


@pytest.mark.parametrize("kind", SAVED)
def test_every_way_of_saving_gives_the_same_points(kind, tmp_path):
    assert list(loaded(tmp_path, SAVED[kind]).points) == POINTS


@pytest.mark.parametrize("text", ["0\n2\n6\n8\n18\n", "0, 2, 6, 8, 18", "[0, 2, 6, 8, 18]"])
def test_numbers_alone_are_points_on_a_line(text, tmp_path):
    assert loaded(tmp_path, text).points == ((0,), (2,), (6,), (8,), (18,))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (lines("{k},{x},{y}"), "may be an index or a coordinate"),
        ("# my three columns\n" + lines("{k},{x},{y}"), "may be an index or a coordinate"),
        ("0,0\n1,0.5\n", "line 2: must be an integer"),
        ("0,0\n1,0,0\n", "line 2: has 3 coordinates, but the first point has 2"),
        ("x,y\n0,0\n1\n", "line 3: must have a cell for each of the 2 columns"),
        ("x,y\n#DIV/0!,0\n1,1\n", "line 2: '#DIV/0!' is not a number"),
        ("0,0\n0,#N/A\n", "line 2: '#N/A' is not a number"),
        ("0,,0\n", "line 1: an empty cell"),
        ("0,0,0,0,0\n0,0,0,0,1\n", "a point has 1 to 4"),
        ("0,0\n0,1073741824\n", "line 2: must be an integer from"),
        ("(0, 0)\n...\n(9, 9)\n", "line 2: leaves points out"),
        ("0 -> (0, 0)\n2 -> (1, 1)\n", "line 2: the index 2 comes with no index 1"),
        ("0 -> (0, 0)\n0 -> (1, 1)\n", "line 2: the index 0 is given twice"),
        ("0 -> (0, 0)\n(1, 1)\n", "line 2: has no index"),
        ("block 0 thread 1 -> (0, 0)\n", "line 1: must have one index"),
        ("x,y\n", "neither the keys of a spec nor any points"),
        (b"0,0\n\xff", "byte 4 is not UTF-8"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(text, cause, tmp_path):
    with pytest.raises(BadInput, match=cause):
        loaded(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    ["0,0\n" * 20_001, "(0,0)" * 200_000, "0," * 500_000, "1" * 2**21, "(" * 10**6, " -" * 500_000],
    ids=range(6),
)
def test_huge_files_are_refused_quickly(text, tmp_path):
    start = time.process_time()
    with pytest.raises(BadInput):
        loaded(tmp_path, text)
    assert time.process_time() - start < 2


def test_a_fourth_column_may_have_any_name(tmp_path):
    assert loaded(tmp_path, "t,x,y,z\n4,1,2,3\n").points == ((1, 2, 3, 4),)


def test_a_file_names_its_map(tmp_path):
    assert loaded(tmp_path, SAVED["csv"], "2d run-3.csv").name == "my_2d_run_3"
    assert loaded(tmp_path, SAVED["json"], "mine.json").name == "mine"


def test_a_spec_names_a_file_beside_it_only_on_the_command_line(tmp_path):
    (tmp_path / "first.csv").write_text(SAVED["header"])
    text = 'name = "mine"\npoints = "first.csv"\n'
    spec = loaded(tmp_path, text, "spec.toml")
    assert spec.document() == {"name": "mine", "points": list(map(list, POINTS))}
    with pytest.raises(BadInput, match="must be a list"):
        parse_spec(text.replace("first.csv", str(tmp_path / "first.csv")).encode())
    with pytest.raises(BadInput, match=r"missing\.csv: No such file"):
        loaded(tmp_path, text.replace("first", "missing"), "spec.toml")


def test_only_a_list_of_points_may_be_long():
    points = [[n, n] for n in range(20_000)]
    assert len(parse_spec(json.dumps({"name": "a", "points": points}).encode()).points) == 20_000
    with pytest.raises(TooLarge):
        parse_spec(json.dumps({"name": "a", "isl": " " * 70_000}).encode())
