"""Verifies a geometry's tiles. They pass the same gate as its map, as a geometry in itself."""

from dataclasses import replace

from snugmap.candidate import Candidate
from snugmap.domain.tiling import Tile, tiled
from snugmap.errors import NoMap
from snugmap.verifier import Run, Verified, Verifier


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
        raise NoMap(f"no map was found for tiles of these sides: {candidate}")
    return tiles.verify(candidate)


def with_tiles(run: Run, tiles: Run) -> Run:
    both = run.enumeration["exhaustive"] and tiles.enumeration["exhaustive"]
    return replace(
        run, enumeration=run.enumeration | {"exhaustive": both, "tiles": tiles.enumeration}
    )
