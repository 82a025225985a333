"""`python -m gpu.export FOLDER` writes the bundles that the GPU tests run. It needs no GPU."""

import sys
from pathlib import Path

import mutants
import table_support as tables
from support import CATALOGUE, SPECS, TRIANGLE, bundle, lowered


def export(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for spec in (
        CATALOGUE | SPECS | {spec.name: spec for spec in (tables.SHELL, tables.MENGER)}
    ).values():
        for bits in (32, 64):
            work = bundle(spec, tables.program(spec, bits), whole=True)
            (folder / f"right_{spec.name}{bits}.json").write_text(work.to_json())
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
