"""The command that drafts a spec from words."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from snugmap.cli.common import AsJson, open_service
from snugmap.cli.output import check_target, say, show, write
from snugmap.errors import Cancelled
from snugmap.settings import Settings

commands = typer.Typer()


@commands.command()
def describe(
    words: Annotated[list[str], Argument(help='A geometry, as in "pairs at most w apart".')],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Save the spec, as TOML or in a .json file."),
    ] = None,
    as_json: AsJson = False,
    server: Annotated[str | None, Option(metavar="URL", help="Ask this server's model.")] = None,
) -> None:
    """Have the model draft a spec from words, and draw it for you to confirm."""
    if output:
        check_target("-o", output, Path())
    draft = _obtain(" ".join(words), server)
    spec = draft["spec"]
    picture = "".join(f"# {line}".rstrip() + "\n" for line in draft["picture"].splitlines())
    show(json.dumps(draft) + "\n" if as_json else f"{picture}\n{_as_toml(spec)}")
    say(f"a draft by {draft['model']}: only you can tell whether the picture is what you meant")
    for note in draft["notes"]:
        say(note)
    if draft["related"]:
        say(f"the catalogue has similar words for {' and '.join(draft['related'])}")
    if not output:
        say("if it is, save it as a file and give that to `snugmap derive`")
        return
    is_asked = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    if is_asked and not typer.confirm(f"Is it right? Yes saves it as {output}", err=True):
        raise Cancelled("nothing was saved; try other words, or copy the draft and correct it")
    is_json = output.suffix.lower() == ".json"
    write(output, json.dumps(spec, indent=2) + "\n" if is_json else _as_toml(spec))
    say(f"saved; for its map, run `snugmap derive {shlex.quote(str(output))}`")


def _obtain(words: str, server: str | None) -> dict[str, Any]:
    if server:
        from snugmap.cli.remote import describe_remotely

        return describe_remotely(server, Settings.from_environment().token, words)
    service = open_service()
    from snugmap.describe import draft_spec

    return draft_spec(service, words, say)


def _as_toml(table: dict[str, Any], prefix: str = "") -> str:
    """TOML spells a spec's strings, numbers and lists as JSON does."""
    return "".join(
        _as_toml(value, f"{key}.")
        if isinstance(value, dict)
        else f"{prefix}{key} = {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in table.items()
    )
