"""The command that measures models, beside the solver and two controls."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from snugmap.budget import Budget
from snugmap.cli.common import AsJson, open_service
from snugmap.cli.output import say, show
from snugmap.domain.points import MAX_POINTS
from snugmap.errors import BadInput, Undecided
from snugmap.settings import Settings
from snugmap.store.record import Record

if TYPE_CHECKING:
    from snugmap.evaluate.domains import Domain

commands = typer.Typer()

_MAX_TRIALS = 100_000


def _listed(option: str, text: str, choices: list[str] | None = None) -> list[str]:
    items = list(dict.fromkeys(text.replace(",", " ").split()))
    if not items or (choices and not set(items) <= set(choices)):
        among = f" of {', '.join(choices)}" if choices else ""
        raise BadInput(f"{option} {text[:40]!r}: must be one or more{among}, with commas between")
    return items


def _counts(text: str) -> list[int]:
    items = _listed("--points", text)
    if not all(n.isdecimal() and len(n) < 9 and 2 <= int(n) <= MAX_POINTS for n in items):
        raise BadInput(f"--points {text[:40]!r}: each must be a number from 2 to {MAX_POINTS:,}")
    return sorted(set(map(int, items)))


def _domains(text: str, seed: int, number: int) -> list["Domain"]:
    from snugmap.evaluate.domains import fresh_domains, paper_domains

    papers = paper_domains()
    wanted = _listed("--domains", text, ["paper", "fresh", *(domain.name for domain in papers)])
    chosen = [domain for domain in papers if "paper" in wanted or domain.name in wanted]
    return chosen + fresh_domains(seed, number if "fresh" in wanted else 0)


@commands.command()
def evaluate(
    models: Annotated[
        str | None,
        Option(help="Names, with commas between, or none. By default, the configured model."),
    ] = None,
    protocols: Annotated[str, Option(help="guided, direct or both.")] = "guided,direct",
    proposers: Annotated[
        str, Option(help="llm, the model alone; auto, the model and then the solver; or both.")
    ] = "llm",
    domains: Annotated[
        str, Option(help="paper, fresh, or single ones of the paper's, such as menger.")
    ] = "paper,fresh",
    points: Annotated[str, Option(help="How many points a proposer is given.")] = "20,50,100",
    seeds: Annotated[int, Option(min=1, max=1000, help="Tries at each domain.")] = 1,
    fresh: Annotated[int, Option(min=1, max=1000, help="How many domains to generate.")] = 10,
    fresh_seed: Annotated[int, Option(min=0, max=2**63, help="Each gives other domains.")] = 0,
    attempts: Annotated[
        int, Option(help="Functions that direct may write in a trial. 1 gives it no feedback.")
    ] = Budget.attempts,
    max_tokens: Annotated[int | None, Option(help="A model's tokens for a trial.")] = None,
    max_seconds: Annotated[float | None, Option(help="A model's time for a trial.")] = None,
    max_joules: Annotated[float | None, Option(help="A model's energy for a trial.")] = None,
    plots: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For the plots. By default, plots in the data folder."),
    ] = None,
    stored: Annotated[
        bool, Option("--stored", help="Run nothing: report those of the trials that are stored.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score models on domains given as points. It goes on from where an equal run stopped."""
    settings = Settings.from_environment()
    budget = Budget(attempts, max_tokens, max_seconds, max_joules)
    ways = [
        (proposer, protocol)
        for proposer in _listed("--proposers", proposers, ["llm", "auto"])
        for protocol in _listed("--protocols", protocols, ["guided", "direct"])
    ]
    names = [settings.model] if models is None else _listed("--models", models)
    names = [name for name in names if name and name != "none"]
    counts, chosen = _counts(points), _domains(domains, fresh_seed, fresh)
    if (len(names) * len(ways) + 3) * len(chosen) * len(counts) * seeds > _MAX_TRIALS:
        raise BadInput(f"that is over {_MAX_TRIALS:,} trials; ask for fewer seeds or domains")
    notes = []
    if names and settings.model is None:
        raise BadInput("--models: needs the `model` extra, or a server in SNUGMAP_LLM_URL")
    if models is None and not names:
        notes.append("no model is installed or configured, so only the baselines are run")
    service = open_service()
    folder = plots or settings.home / "plots"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"--plots {folder}: {error.strerror}") from error
    from snugmap.evaluate import summary, trials

    contestants = [trials.Contestant(way[0], name, way[1]) for name in names for way in ways]
    contestants += [trials.SOLVER, trials.CONTROL]
    if find_spec("gplearn"):
        contestants.append(trials.GPLEARN)
    else:
        notes.append("symbolic regression is left out: it needs the `gplearn` extra")
    planned = trials.plan(contestants, chosen, counts, seeds, budget)
    for note in notes:
        say(note)
    if not stored:
        trials.run(service, planned, say)
    results = trials.results(service, planned)
    rows, missing = summary.summarise(results), len(planned) - len(results)
    files = _draw(rows, folder) if rows else []
    report = {"summary": rows, "trials": results, "missing": missing, "plots": files}
    show(json.dumps(report | {"notes": notes}, indent=2) + "\n" if as_json else summary.table(rows))
    if missing:
        raise Undecided(
            f"{missing:,} of {len(planned):,} trials have no result, and are left out; "
            f"the same command{' without --stored' * stored} runs them"
        )


def _draw(rows: list[Record], folder: Path) -> list[str]:
    from snugmap.evaluate.plots import plots

    images = {folder / name: image for name, image in plots(rows).items()}
    for path, image in images.items():
        try:
            path.write_bytes(image)
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from error
    say(f"plots: {', '.join(map(str, images))}")
    return list(map(str, images))
