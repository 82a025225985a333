"""The command that writes a whole kernel."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from snugmap.cli import options
from snugmap.cli.common import AsJson, open_service
from snugmap.cli.output import check_target, energy_text, printable, say, show, write
from snugmap.cli.specs import MoreSizes, Sizes
from snugmap.domain.sizes import read_sizes
from snugmap.domain.tiling import read_tile, tile_text
from snugmap.errors import BadInput
from snugmap.settings import Settings
from snugmap.store.record import Record

commands = typer.Typer()


@commands.command()
def kernel(
    spec: Annotated[Path, Argument(help="A kernel's spec, in TOML or JSON.")],
    more: MoreSizes = None,
    lang: Annotated[
        Literal["cuda", "cupy", "opencl", "triton"],
        Option(help="cuda: with a launcher. cupy: a Python module. triton: for matrix products."),
    ] = "cuda",
    verify: Annotated[
        bool | None,
        Option(help="Compare it with the formula, or fail. By default, wherever it can be run."),
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Print each step of the lowering.")] = False,
    device: Annotated[
        str, Option(help="To tune for: h100, h200, a100, rtx4090, cpu or a file.")
    ] = "h100",
    size: Sizes = None,
    tile: Annotated[str, Option(metavar="AxB", help="In place of the tuner's.")] = "",
    bits: options.Bits = "64",
    require: Annotated[Literal["gpu"] | None, Option(help="Fail unless a GPU verifies it.")] = None,
    refresh: options.Refresh = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Write the source here.")] = None,
    as_json: AsJson = False,
    server: options.Server = None,
) -> None:
    """Write a kernel from a formula over a geometry. --size is the size to tune for."""
    from snugmap.kernel.request import KernelRequest
    from snugmap.kernel.spec import load_kernel
    from snugmap.tune.cards import read_card

    card = None if device.lower() == "cpu" else read_card(device)
    wishes = (card, read_sizes(size, more), read_tile(tile), int(bits), bool(require), refresh)
    request = KernelRequest(load_kernel(spec), *wishes)
    if output:
        check_target("-o", output, spec)
    if verify is False and (require or server):
        raise BadInput("--no-verify: a server, and --require, always verify")
    if server:
        from snugmap.cli.remote import kernel_remotely

        token = Settings.from_environment().token
        record, source = kernel_remotely(server, token, request, lang)
        if lang == "triton" and lang not in record:  # the source has only now been made
            again = kernel_remotely(server, token, replace(request, refresh=False), lang)
            record = again[0] | {"cached": False}
    else:
        service = open_service()
        from snugmap.kernels import Kernels

        record, source = Kernels(service).obtain(request, lang, say, verify)
    if lang == "triton":  # what is reported is of the source that is given
        record = {k: v for k, v in record.items() if k not in (lang, "unverified")} | record[lang]
    if output:
        write(output, source)
    if as_json:
        show(json.dumps(record, indent=2) + "\n")
    elif explain:
        for number, (step, lines) in enumerate(record["explanation"].items(), 1):
            show(f"{number}. {step.capitalize()}\n")
            show("".join(f"   {printable(line)}\n" for line in lines) + "\n")
    if not output and not as_json:
        show(source)
    _report(record)


def _report(record: Record) -> None:
    passes = f"{record['passes']} pass{'es' * (record['passes'] != 1)}"
    tiles = f"tiles of {tile_text(record['tile'])}" if record["tile"] else "a thread a point"
    state = "verified" if record["verified"] else "NOT VERIFIED"
    say(f"{record['name']}: {state}, {passes}, {tiles}{', cached' * record['cached']}")
    if not record["verified"]:
        say(f"  It is not cached, since {record['unverified']}")
        return
    found, run = record["verification"], record["execution"]
    say(f"  id          {record['id']}")
    say(
        f"  verified    {found['cells']:,} cells at {len(found['sizes'])} "
        f"sizes, on {found['backend']} ({found['device']})"
    )
    for each in record.get("compiled", []):
        say(
            f"  compiled    {each['name']} for sm_{each['architecture']}: {each['registers']} "
            f"registers, {each['spilled_bytes']} bytes spilled, "
            f"{' and '.join(each['tensor_cores']) or 'no tensor cores'}"
        )
    if not run:
        return
    say(
        f"  execution   {run['seconds'] * 1e3:.3g} ms and "
        f"{energy_text(run)} there, for {run['points']:,} points"
    )
