"""Adds a geometry's tiles to its stored map. They pass the same gate, as a geometry in itself."""

import zlib
from dataclasses import replace
from hashlib import sha256

from snugmap.candidate import Candidate
from snugmap.domain.tiling import Tile, tiled
from snugmap.errors import NoMap
from snugmap.store.maps import Maps
from snugmap.store.record import Record
from snugmap.store.tables import MapRow, TargetRow, now
from snugmap.verifier import Run, Verified, Verifier

_FROM_RUNS = ("cached", "enumeration", "enumerations")


def tile_verifier(verifier: Verifier, tile: Tile) -> Verifier:
    """On the same device."""
    tiles = Verifier(tiled(verifier.spec, tile), verifier.bits, verifier.progress)
    tiles.backend, tiles.exhaustive = verifier.backend, verifier.exhaustive
    return tiles


def verified_tiles(verifier: Verifier, tile: Tile) -> Verified:
    tiles = tile_verifier(verifier, tile)
    verifier.progress("solving for the tiles")
    candidate: Candidate | NoMap = tiles.call("draft", verifier.bits, None)[0]
    if isinstance(candidate, NoMap):
        raise NoMap(f"no map was found for the tiles: {candidate}")
    return tiles.verify(candidate)


def with_tiles(run: Run, tiles: Run) -> Run:
    both = run.enumeration["exhaustive"] and tiles.enumeration["exhaustive"]
    return replace(
        run, enumeration=run.enumeration | {"exhaustive": both, "tiles": tiles.enumeration}
    )


def tiled_row(maps: Maps, base: Record, key: str, tiles: Verified) -> MapRow:
    """Each of the map's texts, followed by the tiles'."""
    candidate, proof, plain = tiles.candidate, tiles.proof, maps.source(base["id"])
    source, pushed = f"{plain}\n{candidate.header}", maps.pushed_source(base["id"])
    if pushed or candidate.pushed_header:
        pushed = (pushed or plain) + (candidate.pushed_header or candidate.header)
    certificate = None
    if "undecided" not in base["proof"] and proof.certificate:
        queries = maps.certificate(base["id"]).encode() + zlib.decompress(proof.certificate)
        certificate = zlib.compress(queries, 1)
    map_id = sha256((key + source).encode()).hexdigest()[:20]
    facts = {name: fact for name, fact in base.items() if name not in _FROM_RUNS} | {
        "id": map_id,
        "energy": {"inference": base["energy"]["inference"]},
        "created_at": now().isoformat(timespec="seconds"),
        "tiles": {
            "shape": list(candidate.spec.tile),
            "of": base["id"],
            "proposer": "solver",
            "complexity": candidate.complexity,
            "range": candidate.range,
            "proof": {"obligations": proof.obligations, "seconds": proof.seconds},
        },
    }
    return MapRow(
        id=map_id,
        request_key=key,
        fingerprint="tiles",
        facts=facts,
        source=source,
        kernel=maps.source(base["id"], with_kernel=True).removeprefix(plain),
        pushed=pushed,
        certificate=certificate,
        targets=[
            TargetRow(lang=lang, source=f"{text}\n\n{candidate.targets[lang]}")
            for lang, (text, _) in maps.targets(base["id"]).items()
            if lang in candidate.targets
        ],
    )
