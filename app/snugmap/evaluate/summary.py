"""Totals of trials, for each suite, number of points and proposer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from snugmap.store.record import Record

FIGURES: tuple[str, ...] = ("Exact", "pass@k", "Accepted", "Wrongly", "Ordered", "Any order")
FIGURES += ("Tokens in", "Tokens out", "Seconds", "Joules")

_GROUP = ("suite", "points", "proposer", "model", "protocol")
_MEANS = ("ordered", "any_order", "prompt_tokens", "completion_tokens", "seconds", "joules")
_BASELINES = {"solver": "solver, no model", "random": "random answers (guided)"}


def is_exact(trial: Record) -> bool:
    return bool(trial["ordered"] == 1)


def pass_at(k: int, tries: int, exact: int) -> float:
    """The chance that k of the tries, drawn without replacement, hold an exact one."""
    return 1 - math.comb(tries - exact, k) / math.comb(tries, k)


def label(row: Record) -> str:
    if row["model"] is None:
        return _BASELINES.get(row["proposer"], str(row["proposer"]))
    then = ", then solver" * (row["proposer"] == "auto")
    return f"{row['model'].rpartition('/')[2]} ({row['protocol']}{then})"


def summarise(trials: Iterable[Record]) -> list[Record]:
    groups = defaultdict(list)
    for trial in trials:
        groups[tuple(trial[key] for key in _GROUP)].append(trial)
    ordered = sorted(groups, key=lambda group: (group[0] != "paper", group[1]))
    return [dict(zip(_GROUP, group, strict=True)) | _totals(groups[group]) for group in ordered]


def _totals(trials: Sequence[Record]) -> Record:
    """A mean is None if any trial lacks the figure."""
    by_domain = defaultdict(list)
    for trial in trials:
        by_domain[trial["domain"]].append(is_exact(trial))
    tries = list(by_domain.values())
    methods = {trial["energy_method"] for trial in trials} - {None}
    columns = {key: [trial[key] for trial in trials] for key in _MEANS}
    return {
        "trials": len(trials),
        "exact": sum(map(is_exact, trials)),
        "exact_rate": fmean(map(is_exact, trials)),
        "accepted": sum(trial["accepted"] for trial in trials),
        "wrongly_accepted": sum(trial["accepted"] and not is_exact(trial) for trial in trials),
        "pass_at": {
            str(k): fmean(pass_at(k, len(each), sum(each)) for each in tries)
            for k in range(1, min(map(len, tries)) + 1)
        },
        **{key: None if None in values else fmean(values) for key, values in columns.items()},
        "energy_method": "estimated" if "estimated" in methods else min(methods, default=None),
    }


def table(rows: Sequence[Record]) -> str:
    """In Markdown, which also reads well in a terminal."""
    lines = [["Suite", "Points", "Proposer", *FIGURES]]
    lines += [[row["suite"], str(row["points"]), label(row), *figures(row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    text = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
    return text + (
        "\nAccuracies, on 10^6 points, and costs are means over the trials. Wrongly: accepted, but "
        "not exact.\n~ marks an estimate, and - a figure that does not exist.\n"
    )


def figures(row: Record) -> list[str]:
    """As text, one for each of FIGURES."""

    def number(key: str, form: str) -> str:
        return "-" if row[key] is None else format(row[key], form)

    k, rate = list(row["pass_at"].items())[-1]
    verified = row["proposer"] != "gplearn"
    estimated = row["energy_method"] == "estimated" and row["joules"] is not None
    return [
        f"{row['exact']}/{row['trials']}",
        f"{rate:.0%} @{k}",
        *(str(row[key]) if verified else "-" for key in ("accepted", "wrongly_accepted")),
        *(_share(row[key]) for key in ("ordered", "any_order")),
        *(number(key, ",.0f") for key in ("prompt_tokens", "completion_tokens")),
        number("seconds", ",.1f"),
        "~" * estimated + number("joules", ",.0f" if (row["joules"] or 0) >= 10 else ".1f"),
    ]


def _share(value: float) -> str:
    """Rounding never shows a miss as 100%, nor a hit as 0%."""
    if value in (0, 1):
        return f"{value:.0%}"
    return "<0.01%" if value < 1e-4 else f"{min(value, 0.9999):.2%}"
