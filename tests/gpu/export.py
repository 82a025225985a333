"""`python -m gpu.export FOLDER` writes the bundles that the GPU tests run. It needs no GPU."""

import json
import sys
from pathlib import Path

import mutants
import replies
import table_support as tables
from snugmap import stages
from snugmap.direct import sweep
from snugmap.direct.drafting import draft
from snugmap.domain.spec import read_spec
from support import CATALOGUE, SPECS, TRIANGLE, bundle, lowered
from target_cases import NAMES, case, drafted
from test_direct_points import given, listed

_TILES = [
    *(("sliding_window", tile) for tile in ((128, 128), (3, 2))),
    ("window_with_sinks", (128, 64)),
    ("hexagon", (3, 2)),
    ("tetrahedron", (8, 4, 32)),
    ("gasket", (128, 64)),
    ("carpet", (3, 2)),
]
_LAWS = {
    "squares": {"rows": [{"over": "x", "first": "0"}, {"over": "y", "first": "0", "last": "x*x"}]},
    "shifted": {"scale": 3, "cells": [[1, 1], [0, 1], [2, 1], [1, 0], [1, 2]], "origin": [5, -7]},
}


def _save(path, candidate):
    sources = candidate.header, candidate.pushed_header
    path.write_text(stages.bundle(candidate.spec, candidate.program.bits, *sources, None).to_json())


def export(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for spec in (
        CATALOGUE | SPECS | {spec.name: spec for spec in (tables.SHELL, tables.MENGER)}
    ).values():
        for bits in (32, 64):
            work = bundle(spec, tables.program(spec, bits), whole=True)
            (folder / f"right_{spec.name}{bits}.json").write_text(work.to_json())
    for name, tile in _TILES:
        for bits in (32, 64):
            _save(folder / f"right_{name}_{tile[0]}_tiles{bits}.json", drafted(name, bits, tile))
    for name, law in _LAWS.items():
        spec = read_spec({"name": name, "law": law})
        _save(folder / f"right_{name}32.json", stages.draft(spec, 32, None)[0])
    for name in ("HILBERT", "SPIRAL"):
        reply = getattr(replies, name)
        spec = given(listed(reply, 100))
        novel = draft(spec, 64, reply, False)
        swept = sweep.candidate(spec, novel)
        work = sweep.bundle(spec, swept.header, swept.pushed_header, novel.count, True)
        (folder / f"right_{name.lower()}64.json").write_text(work.to_json())
    for name, tile in [*((name, ()) for name in NAMES), _TILES[0]]:
        expected = case(name, 32 if name in ("condensed_pairs", "carpet") else 64, tile)
        (folder / f"target_{expected['name']}.json").write_text(json.dumps(expected))
    search = tables.rewritten(tables.program(tables.DISC, 32), "start <= index", "start < index")
    (folder / "wrong_search.json").write_text(bundle(tables.DISC, search).to_json())
    faulty = {
        "last_rows": mutants.wrong_at(lowered("lower_triangle", 32), 4_000_000_123),
        "precision": mutants.with_single_precision(lowered("lower_triangle", 64)),
    }
    for name, program in faulty.items():
        (folder / f"wrong_{name}.json").write_text(bundle(TRIANGLE, program).to_json())


if __name__ == "__main__":
    export(Path(sys.argv[1]))
