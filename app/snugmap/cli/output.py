"""Results go to standard output or a file, and progress to standard error."""

import json
import os
import re
import sys
from pathlib import Path

from snugmap.domain.tiling import tile_text
from snugmap.errors import BadInput, Unavailable
from snugmap.store.record import Record


def printable(text: str) -> str:
    """The text may quote a model or a server, so control characters are not passed on."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def say(text: str | None) -> None:
    if text:
        print(printable(text), file=sys.stderr, flush=True)


def show(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        raise  # the reader has had enough, which is no error
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would try again at exit
        raise Unavailable(f"standard output: {error.strerror}") from error


def energy_text(figure: Record) -> str:
    if figure["joules"] is None:
        return f"not metered, as {figure['basis']}"
    return f"{figure['joules']:.3g} J ({figure['method']})"


def reading_of(spec: Record) -> str:
    """A `where` spec's document, on one line."""
    order = spec.get("order", [])
    clauses = {
        "where": spec["where"],
        "with": ", ".join(f"{name} = {value}" for name, value in spec.get("fix", {}).items()),
        "assuming": spec.get("assume"),
        "sorted by": order != "any" and ", ".join(order),
    }
    text = "; ".join(f"{word} {clause}" for word, clause in clauses.items() if clause)
    return f"({', '.join(spec['vars'])}) {text}"


def law_lines(record: Record) -> list[str]:
    """The specs that stand for a law, each ready to be saved."""
    return [f"{key:12}{json.dumps(record[key])}" for key in ("law", "sized") if key in record]


def report(record: Record, as_json: bool) -> None:
    if as_json:
        show(json.dumps(record, indent=2) + "\n")
        return
    author = f"{record['model']} ({record['protocol']})" if record["model"] else "the solver"
    author += ", in the solver's code" * (record.get("code_by") == "solver")
    run, energy = record["enumeration"], record["energy"]
    place = f"the {run['backend'].upper()} ({run['device']})"
    cached = ", cached" if record["cached"] else ""
    say(f"{record['name']}: {record['status']}, {record['complexity']}, by {author}{cached}")
    say(f"  id          {record['id']}")
    if "given" in record:
        say(f"  read as     {reading_of(record['spec'])}")
    for note in record["notes"] if record["cached"] and "law" in record else ():
        say(f"  {note}")
    for line in law_lines(record):
        say(f"  {line}")
    for key, lines in record.get("account", {}).items():
        for line in [lines] if isinstance(lines, str) else lines:
            say(f"  {key:12}{line}")
    say(f"  range       {record['range']}")
    if tiles := record.get("tiles"):
        shape = tile_text(tiles["shape"])
        say(f"  tiles       {shape}, proved, {tiles['complexity']}: {tiles['range']}")
    if undecided := record["proof"].get("undecided"):
        say(f"  undecided   {undecided}; --refresh tries the proof again")
    say(f"  enumerated  {run['indices']:,} indices on {place}")
    say(f"  inference   {energy_text(energy['inference'])}")
    launch = (
        f" for {energy['execution']['points']:,} points" if energy["execution"]["points"] else ""
    )
    say(f"  execution   {energy_text(energy['execution'])}{launch}")


def check_target(option: str, path: Path, spec: Path) -> None:
    """Before the work, so that a slip costs nothing."""
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise BadInput(f"{option} {path}: must be a file in a folder that exists")
    if path.is_file() and spec.is_file() and path.samefile(spec):
        raise BadInput(f"{option} {path}: would overwrite the spec")


def write(path: Path, content: str | bytes) -> None:
    """Replaces a file whole or not at all, so that a parallel build never reads half a header."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        target = path.resolve()
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
