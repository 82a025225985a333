"""Specs, an independent brute force, and short ways into the product."""

import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

from snugmap import stages
from snugmap.domain.build import domain_of
from snugmap.domain.catalogue import catalogue_files
from snugmap.domain.spec import load_spec, read_spec
from snugmap.emit.lower import lower
from snugmap.propose.solver import solve
from snugmap.request import Request
from snugmap.service import Service
from snugmap.settings import Settings

ROOT = Path(__file__).parents[1]
CATALOGUE = {name: load_spec(path) for name, path in catalogue_files().items()}
EXAMPLES = {
    name: CATALOGUE[name]
    for name in (
        *("carpet", "condensed_pairs", "gasket", "lower_triangle", "menger"),
        *("sierpinski_3d", "sliding_window", "square_pyramid", "tetrahedron"),
    )
}
TRIANGLE = EXAMPLES["lower_triangle"]


def shape(name, variables, parameters, where, **more):
    document = {"name": name, "vars": variables.split(), "params": parameters.split()}
    return read_spec(document | {"where": where} | more)


def fractal(name, scale, cells):
    return read_spec({"name": name, "fractal": {"scale": scale, "cells": cells}})


# Between them, these reach every kind of statement and helper that the solver can emit.
OTHERS = [
    shape("wedge", "r c", "n m", "0 <= r < n and 0 <= c < m + 3 * r", assume="m >= 1"),
    shape("prism", "a b c", "n m", "0 <= b <= a < n and 0 <= c < m"),
    shape("upper4", "a b c d", "n", "0 <= a < b < c < d < n"),
    shape("simplex6", "a b c d e f", "n", "0 <= f <= e <= d <= c <= b <= a < n"),
    shape("diamond", "y x", "R", "abs(x) + abs(y) <= R", order=["-y"]),
    shape("odd", "y x", "n", "-n <= x <= y <= n and (x + y) % 2 == 1"),
    shape("far", "index point", "domain", "0 <= point < 3 and 0 <= index < 5 * domain"),
    shape("stripe", "i j", "n w", "0 <= i < n and i <= j < i + w", fix={"w": 5}),
    shape("constant", "i j", "", "0 <= j <= i < 9"),
    fractal("cross", 3, [[1, 0], [0, 1], [1, 1], [2, 1], [1, 2]]),
    fractal("dust", 5, [[4], [0], [1]]),
    fractal("morton", 2, [[0, 0], [1, 0], [0, 1], [1, 1]]),
]
SPECS = EXAMPLES | {spec.name: spec for spec in OTHERS}


def brute_force(spec, size, reach):
    """The points of a size, by evaluating the spec's own text on a box."""
    if spec.cells:
        points = [(0,) * len(spec.variables)]
        for _ in range(size[0]):
            points = [
                tuple(x * spec.scale + offset for x, offset in zip(point, cell, strict=True))
                for point in points
                for cell in spec.cells
            ]
        return points
    known = dict(zip(spec.parameters, size, strict=True)) | spec.fixed
    names = ", ".join(spec.variables)
    member = eval(f"lambda {names}: {spec.where}", known)
    key = eval(f"lambda {names}: ({', '.join([*spec.order, names])},)", known)
    box = product(range(-reach, reach + 1), repeat=len(spec.variables))
    return sorted((point for point in box if member(*point)), key=lambda point: key(*point))


@cache
def lowered(name, bits):
    return lower(solve(domain_of(SPECS[name]), bits))


def header(spec, program):
    return stages.candidate(spec, program, None).header


def bundle(spec, program, whole=False):
    """Without `whole`, it leaves out the one large size."""
    candidate = stages.candidate(spec, program, None)
    work = stages.bundle(spec, program.bits, candidate.header, candidate.pushed_header, None)
    quick = [t for t in work.trials if whole or t.small or t.indices is not None or not t.count]
    return replace(work, trials=quick)


def service():
    return Service(Settings.from_environment())


def derive(spec, proposer="solver", bits=32, **options):
    return service().derive(Request(spec, bits, proposer, **options))


def snugmap(*arguments, **options):
    command = [sys.executable, "-m", "snugmap", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def saved(folder, spec):
    path = folder / f"{spec.name}.json"
    path.write_text(json.dumps(spec.document()))
    return path


def run_c(folder, source, *flags, text=""):
    (folder / "main.c").write_text(source)
    subprocess.run(["cc", *flags, "main.c", "-o", "main", "-lm"], cwd=folder, check=True)
    done = subprocess.run(
        [folder / "main"], input=text, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def restore(dump, home):
    """Puts a cache that an earlier release wrote in a data folder. Gives its rows, by table."""
    home.mkdir(exist_ok=True)
    script = gzip.decompress((ROOT / f"tests/data/{dump}.sql.gz").read_bytes()).decode()
    with closing(sqlite3.connect(home / "snugmap.db")) as database:
        database.executescript(script)
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        database.row_factory = sqlite3.Row
        return {t: list(map(dict, database.execute(f"SELECT * FROM {t}"))) for (t,) in tables}
