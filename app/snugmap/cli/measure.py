"""The commands that time kernels and choose among them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Annotated, Literal

import typer
from typer import Option

from snugmap.bench.workloads import WORKLOADS
from snugmap.cli.common import AsJson, open_service
from snugmap.cli.output import say, show
from snugmap.cli.specs import MoreSizes, Sizes, SpecArgument, spec_from
from snugmap.domain.sizes import read_sizes
from snugmap.errors import BadInput, NoMap
from snugmap.request import Request
from snugmap.store.record import Record

commands = typer.Typer()


def _known(workloads: Sequence[str]) -> list[str]:
    names = [name for text in workloads for name in text.lower().replace(",", " ").split()]
    if unknown := [name for name in names if name not in WORKLOADS]:
        raise BadInput(f"--workload: {unknown[0][:40]!r} must be one of {', '.join(WORKLOADS)}")
    return names


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(w) for cell, w in zip(row, widths, strict=True)).rstrip()


def _size(size: Record) -> str:
    return ", ".join(f"{name}={value}" for name, value in size.items()) or "its one size"


def _entry(entry: Record, ours: float) -> list[str]:
    if "skipped" in entry:
        return [entry["method"], "", "", "", "", f"not run: {entry['skipped']}"]
    remarks = {True: entry["schedule"] or "", False: "ITS OUTPUT DIFFERS", None: "other points"}
    return [
        entry["method"],
        f"{entry['seconds'] * 1e3:.3f}",
        f"{entry['ns_a_point']:.3g}",
        f"{entry['seconds'] / ours:.2f}x",
        f"{entry['joules']:.3g} ({entry['energy_method']})",
        remarks[entry["equal"]],
    ]


def _bench_lines(results: Record) -> Iterator[str]:
    idle = results["idle_watts"]
    place = f"{results['name']}, {results['bits']} bits, on the {results['backend'].upper()}"
    yield f"{place} ({results['device']}){f', which idles at {idle:.0f} W' if idle else ''}"
    if blocks := results["box_blocks"]:
        yield f"The bounding box wastes {blocks['wasted']:,} of {blocks['launched']:,} blocks."
    for name, workload in results["workloads"].items():
        yield f"\n{name}: {WORKLOADS[name].description}; {_size(workload['size'])}"
        head = ["method", "ms", "ns a point", "time", "J a launch", ""]
        ours = workload["entries"][0]["seconds"]
        yield from _table([head, *(_entry(entry, ours) for entry in workload["entries"])])
        if (repaid := workload["repaid_after"]) and repaid["for_joules"] is not None:
            how = " (estimated)" * repaid["joules_estimated"]
            yield f"  {repaid['for_joules']:,} launches in place of the box repay deriving{how}."


@commands.command()
def bench(
    spec: SpecArgument,
    more: MoreSizes = None,
    size: Sizes = None,
    workload: Annotated[
        list[str] | None, Option(help=f"Any of {', '.join(WORKLOADS)}. By default all that suit.")
    ] = None,
    bits: Annotated[Literal["32", "64"], Option(help="The width of the index.")] = "32",
    proposer: Annotated[Literal["auto", "llm", "solver"], Option(help="Whose map.")] = "solver",
    cpu: Annotated[bool, Option("--cpu", help="Run on the CPU, though there is a GPU.")] = False,
    as_json: AsJson = False,
) -> None:
    """Time whole kernels with this map and with its rivals, and store the results."""
    request = Request(spec_from(spec), int(bits), proposer)
    named = [word for word in more or () if word in WORKLOADS]  # as in --workload map write
    workloads = _known([*(workload or ()), *named])
    wishes = read_sizes(size, [word for word in more or () if word not in named])
    service = open_service()
    from snugmap import measuring

    results = measuring.bench(service, service.derive(request, say), workloads, wishes, cpu, say)
    show(
        json.dumps(results, indent=2) + "\n" if as_json else "\n".join([*_bench_lines(results), ""])
    )
    entries = (entry for each in results["workloads"].values() for entry in each["entries"])
    if any(entry.get("equal") is False for entry in entries):
        raise NoMap("the methods' outputs differ, so their times cannot be compared")


def _tune_lines(choice: Record) -> Iterator[str]:
    job = f"{choice['name']} at {_size(choice['size'])}, `{choice['workload']}`"
    yield f"{job}, for {choice['device']}"
    if choice["timed_on"] not in (None, choice["device"]):
        yield f"The timings are from the GPU here, {choice['timed_on']}."
    yield from choice["explanation"]
    head = [
        "schedule",
        "block",
        "bits",
        "registers",
        "occupancy",
        "limit",
        "modelled ms",
        "measured ms",
    ]
    rows = [
        [
            each["schedule"],
            *(str(each[key] or "") for key in ("block", "bits", "registers")),
            f"{each['occupancy']:.0%}" if each["occupancy"] else "",
            each["limit"],
            f"{each['modelled_seconds'] * 1e3:.3f}",
            f"{each['measured_seconds'] * 1e3:.3f}" if each["measured_seconds"] else "",
        ]
        for each in choice["ranking"]
    ]
    filled = [column for column in zip(head, *rows, strict=True) if any(column[1:])]
    yield from _table(list(zip(*filled, strict=True)))


@commands.command()
def tune(
    spec: SpecArgument,
    more: MoreSizes = None,
    size: Sizes = None,
    workload: Annotated[str, Option(help="map, write, distances or automaton.")] = "write",
    device: Annotated[
        str, Option(help="h100, h200, a100, rtx4090, cpu or a TOML file. By default this one.")
    ] = "",
    time: Annotated[int, Option(min=0, max=100, help="Time so many of the best.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Choose the schedule, tile, block size, points a thread and index width for a device."""
    given, wishes = spec_from(spec), read_sizes(size, more)
    names = _known([workload])
    if len(names) != 1 or WORKLOADS[names[0]].alone:
        raise BadInput("--workload: must be one of map, write, distances and automaton")
    from snugmap import measuring
    from snugmap.tune.cards import read_card

    cpu = device.strip().lower() == "cpu"
    card = read_card(device.strip()) if device.strip() and not cpu else None
    service = open_service()
    records = [service.derive(Request(given, 64, "solver"), say)]
    with suppress(BadInput):  # no size fits 32 bits
        records.append(service.derive(Request(given, 32, "solver"), say))
    choice = measuring.tune(service, records, names[0], wishes, card, cpu, time, say)
    show(json.dumps(choice, indent=2) + "\n" if as_json else "\n".join([*_tune_lines(choice), ""]))
