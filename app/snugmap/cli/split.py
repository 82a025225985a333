"""The command that splits work among nodes and GPUs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from snugmap.cli import options
from snugmap.cli.common import AsJson, open_service
from snugmap.cli.output import check_target, say, show, write
from snugmap.cli.specs import MoreSizes, Sizes, spec_from
from snugmap.domain.sizes import read_sizes
from snugmap.domain.tiling import read_tile
from snugmap.settings import Settings
from snugmap.store.record import Record

commands = typer.Typer()

_MOST_LINES = 64  # of shards, for each stage


@commands.command()
def split(
    spec: Annotated[Path, Argument(help="A geometry, a kernel's spec, or a chain of kernels.")],
    more: MoreSizes = None,
    size: Sizes = None,
    nodes: Annotated[int, Option(help="How many machines.")] = 1,
    gpus: Annotated[int, Option(help="How many GPUs each has.")] = 1,
    memory: Annotated[str, Option(help="Of each GPU.")] = "80GB",
    inside: Annotated[str, Option(help="A GPU's bandwidth within its node.")] = "450GB/s",
    between: Annotated[str, Option(help="A node's bandwidth to the others.")] = "50GB/s",
    rate: Annotated[float, Option(help="A GPU's operations a second.")] = 2e13,
    tile: Annotated[str, Option(metavar="AxB", help="Cut only between tiles of this shape.")] = "",
    seconds: Annotated[float, Option(help="About how long to look for a better plan.")] = 5,
    row_bytes: Annotated[int, Option(help="What a bare geometry reads for a coordinate.")] = 16,
    device: Annotated[str, Option(help="What the program's kernels are tuned for.")] = "h100",
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the MPI program here.")
    ] = None,
    as_json: AsJson = False,
    server: options.Server = None,
) -> None:
    """Divide work among nodes and GPUs, balanced and with the least communication."""
    from snugmap.split.request import Cluster, SplitRequest, Work, load_work, read_bytes
    from snugmap.tune.cards import read_card

    named = None if spec.is_file() else spec_from(spec)
    work = Work(named.name, named) if named else load_work(spec)
    speeds = read_bytes(inside, "--inside"), read_bytes(between, "--between")
    cluster = Cluster(nodes, gpus, read_bytes(memory, "--memory"), *speeds, rate)
    request = SplitRequest(
        work, read_sizes(size, more), cluster, read_tile(tile), seconds, row_bytes
    )
    card = None if device.lower() == "cpu" else read_card(device)
    if output:
        check_target("-o", output, spec)
    if server:
        from snugmap.cli.remote import split_remotely

        record = split_remotely(
            server, Settings.from_environment().token, request, device if output else None
        )
    else:
        from snugmap.isolate import warm_up

        warm_up()
        from snugmap import splits

        record, script = splits.plan(request, say)
        if output:
            record["program"] = splits.write_program(open_service(), record, script, card, say)
    if output:
        write(output, record.pop("program"))
    show(json.dumps(record) + "\n" if as_json else "".join(f"{line}\n" for line in _lines(record)))


def _lines(record: Record) -> Iterator[str]:
    cluster, moved = record["cluster"], record["bytes"]
    yield f"{record['name']} on {cluster['nodes']} x {cluster['gpus']} GPUs"
    for number, stage in enumerate(record["stages"]):
        yield (
            f"\n{stage['name']}: {stage['points']:,} points; the largest "
            f"shard is {stage['imbalance']:.2%} above the mean"
        )
        yield f"{'node':>6}{'gpu':>5}{'points':>20}{'bytes received':>18}  region"
        shards = [each for each in record["shards"] if each["stage"] == number]
        for each in shards[:_MOST_LINES]:
            region = _region(each, stage["geometry"].get("vars", ()))
            yield (
                f"{each['node']:6}{each['gpu']:5}{each['points']:20,}{each['bytes']:18,}  {region}"
            )
        if len(shards) > _MOST_LINES:
            yield f"  and {len(shards) - _MOST_LINES} more, which --json lists"
    plain = moved["index_ranges_between_nodes"]
    yield ""
    yield f"Between nodes  {moved['between_nodes']:,} bytes" + (
        f"; equal index ranges would move {plain:,}" if plain else ""
    )
    yield f"Inside nodes   {moved['inside_nodes']:,} bytes"
    yield f"Memory         at most {record['memory']:,} bytes on a GPU"
    seconds = record["modelled_seconds"]
    yield (
        f"Modelled time  {seconds['computing']:.3g} s of computing, "
        f"and {seconds['moving']:.3g} s of moving"
    )
    yield (
        f"It is {record['search']}, and "
        f"{'is' if record['optimal'] else 'is not known to be'} optimal."
    )
    yield "The shards are proved disjoint and complete."


def _region(shard: Record, names: list[str]) -> str:
    if shard["indices"]:
        return "{} <= index < {}".format(*shard["indices"])
    boxes = (zip(names, box, strict=True) for box in shard["boxes"])
    return " or ".join(
        ", ".join(f"{first} <= {x} < {end}" for x, (first, end) in box) for box in boxes
    )
