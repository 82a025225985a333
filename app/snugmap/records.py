"""Makes the stored row of a verified map, and reads what its record says."""

import zlib
from dataclasses import asdict
from hashlib import sha256

from snugmap import __version__
from snugmap.domain.laws import read_law
from snugmap.domain.spec import Spec, read_spec, with_law
from snugmap.domain.tiling import Tile
from snugmap.ir.program import Span
from snugmap.pipeline import Derivation
from snugmap.propose.model import Model
from snugmap.request import Request
from snugmap.store.gallery import listing
from snugmap.store.maps import Maps, tiles_fingerprint
from snugmap.store.record import Record
from snugmap.store.tables import MapRow, TargetRow, now
from snugmap.verifier import Verified

_FROM_RUNS = ("cached", "enumeration", "enumerations")


def stored_spec(record: Record) -> Spec:
    spec = read_spec(record["spec"])
    if "law" in record and not is_novel(record):
        return with_law(spec, read_law(record["law"]["law"]))
    return spec


def is_novel(record: Record) -> bool:
    return "function" in record.get("law", {})


def unproved_range(record: Record) -> list[Span] | None:
    return list(record["limits"].values()) if record["status"] == "enumerated" else None


def tile_of(record: Record) -> Tile:
    return tuple(record["tiles"]["shape"]) if "tiles" in record else ()


def predates_targets(record: Record) -> bool:
    return bool(record["version"] == "0.1.0")


def why_only_c(record: Record) -> str:
    if predates_targets(record):
        return "version 0.1.0 derived it, so derive it again with --refresh, or refresh=True"
    if is_novel(record):
        return "a map whose law is a model's own function is C only"
    return "a map that needs a table, and the tiles of a fractal, are C only"


def map_row(
    request: Request, key: str, fingerprint: str, derivation: Derivation, model: Model | None
) -> MapRow:
    candidate, proof = derivation.verified.candidate, derivation.verified.proof
    map_id = sha256((key + candidate.header + candidate.kernel).encode()).hexdigest()[:20]
    proved = proof.outcome == "proved"
    facts = {
        "id": map_id,
        "name": request.spec.name,
        "status": ("inferred" if request.spec.points else "proved") if proved else "enumerated",
        "proposer": "llm" if candidate.protocol else "solver",
        "model": model.name if model and candidate.protocol else None,
        "protocol": candidate.protocol,
        "derived_from": derivation.inquiry and derivation.inquiry.origin,
        "complexity": candidate.complexity,
        "cost": candidate.cost,
        "bits": request.bits,
        "spec": request.spec.document(),
        "range": candidate.range,
        "limits": dict(zip(request.spec.parameters, candidate.program.parameters, strict=True)),
        "proof": {"obligations": proof.obligations, "seconds": proof.seconds}
        if proved
        else {"undecided": proof.claim},
        "energy": {"inference": derivation.inference},
        "notes": derivation.notes,
        "version": __version__,
        "created_at": now().isoformat(timespec="seconds"),
    } | candidate.facts
    inquiry = None
    if model and derivation.inquiry:
        inquiry = asdict(derivation.inquiry) | {"model": model.name, "asked_as": request.protocol}
        inquiry["budget"] = request.budget.chosen()
    return MapRow(
        id=map_id,
        request_key=key,
        fingerprint=fingerprint,
        facts=facts,
        inquiry=inquiry,
        source=candidate.header,
        kernel=candidate.kernel,
        pushed=candidate.pushed_header,
        certificate=proof.certificate,
        targets=[TargetRow(lang=lang, source=text) for lang, text in candidate.targets.items()],
        **listing(facts),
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
        fingerprint=tiles_fingerprint(base["id"]),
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
        **listing(facts),
    )
