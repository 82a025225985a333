"""Benchmarks and tunes stored maps. The kernels run in child processes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from snugmap.errors import BadInput
from snugmap.records import predates_targets, stored_spec
from snugmap.service import Service
from snugmap.store.record import Record
from snugmap.store.tables import now
from snugmap.tune.cards import Card
from snugmap.verifier import Progress, Verifier

Wishes = Mapping[str, Sequence[int]]


def _suite(
    service: Service, record: Record, verifier: Verifier, workloads: Sequence[str], wishes: Wishes
) -> Any:
    if predates_targets(record):
        raise BadInput("version 0.1.0 derived this map; derive it again with --refresh")
    if record["status"] == "enumerated" or (verifier.spec.points and not verifier.spec.law):
        raise BadInput(
            "only a map that is proved, or inferred with a law, can be timed at large sizes"
        )
    header = service.maps.source(record["id"])
    bundle = verifier.call("bundle", record["bits"], header, None, None)
    source = service.maps.source(record["id"], with_kernel=True)
    return verifier.call("suite", source, bundle, workloads, wishes)


def _repayment(inference: Record, entries: Sequence[Record]) -> Record | None:
    """After how many launches the saving over the bounding box equals what deriving took."""
    timed = [entry for entry in entries if "seconds" in entry]
    box = next((entry for entry in timed if entry["kind"] == "box"), None)
    ours = min((e for e in timed if e["kind"] in ("snugmap", "walk")), key=lambda e: e["seconds"])
    if box is None:
        return None

    def launches(unit: str) -> int | None:
        saved = box[unit] - ours[unit]
        return (
            math.ceil(inference[unit] / saved)
            if inference[unit] is not None and saved > 0
            else None
        )

    estimated = "estimated" in (inference["method"], ours["energy_method"])
    return {
        "for_seconds": launches("seconds"),
        "for_joules": launches("joules"),
        "joules_estimated": estimated,
    }


def bench(
    service: Service,
    record: Record,
    workloads: Sequence[str],
    wishes: Wishes,
    cpu_only: bool,
    progress: Progress,
) -> Record:
    verifier = Verifier(stored_spec(record), record["bits"], progress)
    verifier.choose_device(False, False, cpu_only)
    suite = _suite(service, record, verifier, workloads, wishes)
    with TemporaryDirectory() as folder:
        results: Record = verifier.on_device("run_bench", suite, Path(folder))
    for workload in results["workloads"].values():
        workload["repaid_after"] = _repayment(record["energy"]["inference"], workload["entries"])
    about = {"map": record["id"], "name": record["name"], "bits": record["bits"]}
    results = about | results | {"created_at": now().isoformat(timespec="seconds")}
    service.maps.add_benchmark(record["id"], results)
    return results


def tune(
    service: Service,
    records: Sequence[Record],
    workload: str,
    wishes: Wishes,
    card: Card | None,
    cpu_only: bool,
    timed: int,
    progress: Progress,
) -> Record:
    """`records` are one geometry's maps, one for each index width."""
    verifier = Verifier(stored_spec(records[0]), 64, progress)
    on_gpu = bool(card and timed)
    verifier.choose_device(on_gpu, False, cpu_only or bool(card and not timed))
    suites = {
        record["bits"]: _suite(service, record, verifier, [workload], wishes) for record in records
    }
    problem = verifier.call("problem", suites, "gpu" if card else verifier.backend)
    progress("ranking the configurations")
    with TemporaryDirectory() as folder:
        choice: Record = verifier.on_device("run_tuner", problem, card, timed, Path(folder))
    return {"name": verifier.spec.name} | choice
