"""Draws the totals of an evaluation: a column for each suite, and a row for each measure."""

from collections.abc import Sequence
from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from snugmap.evaluate.summary import label
from snugmap.store.record import Record

_SHARES = {
    "exact_rate": "Exact (%)",
    "pass_at": "pass@k, all seeds (%)",
    "ordered": "Points in order (%)",
    "any_order": "Points in any order (%)",
}
_COSTS = {"tokens": "Tokens a trial", "seconds": "Seconds a trial", "joules": "Joules a trial"}
_SUITES = {"paper": "The paper's domains", "fresh": "Generated domains"}


def plots(rows: Sequence[Record]) -> dict[str, bytes]:
    """PNG files, by name."""
    estimated = any(row["energy_method"] == "estimated" for row in rows)
    costs = _COSTS | ({"joules": "Joules (~ estimated)"} if estimated else {})
    return {"accuracy.png": _figure(rows, _SHARES), "cost.png": _figure(rows, costs)}


def _value(row: Record, measure: str) -> float | None:
    if measure == "tokens":
        parts = [row["prompt_tokens"], row["completion_tokens"]]
        return None if None in parts else sum(parts)
    value = list(row[measure].values())[-1] if measure == "pass_at" else row[measure]
    return None if value is None else float(value * (100 if measure in _SHARES else 1))


def _figure(rows: Sequence[Record], measures: dict[str, str]) -> bytes:
    suites = {row["suite"]: 0 for row in rows}
    for suite in suites:
        suites[suite] = len({row["points"] for row in rows if row["suite"] == suite})
    colours = {name: f"C{n}" for n, name in enumerate(dict.fromkeys(map(label, rows)))}
    width = max(7, 1.5 + 0.33 * (len(colours) + 1) * sum(suites.values()))
    figure = Figure((width, 1 + 2 * len(measures)), layout="constrained")
    grid = figure.subplots(
        len(measures), len(suites), sharey="row", squeeze=False, width_ratios=list(suites.values())
    )
    for panels, (measure, title) in zip(grid, measures.items(), strict=True):
        panels[0].set_ylabel(title)
        for panel, suite in zip(panels, suites, strict=True):
            _bars(panel, [row for row in rows if row["suite"] == suite], measure, colours)
    for panel, suite in zip(grid[0], suites, strict=True):
        panel.set_title(_SUITES[suite])
    keys = [Patch(color=colour, label=name.replace("$", r"\$")) for name, colour in colours.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=2, frameon=False)
    image = BytesIO()
    figure.savefig(image, format="png", dpi=90)
    return image.getvalue()


def _bars(panel: Axes, rows: Sequence[Record], measure: str, colours: dict[str, str]) -> None:
    """Each bar has its value on it, so that 0 differs from no figure."""
    counts, names = sorted({row["points"] for row in rows}), list(colours)
    width = 1 / (len(names) + 1)
    for row in rows:
        if (value := _value(row, measure)) is not None:
            place = counts.index(row["points"]) + (names.index(label(row)) + 1) * width - 0.5
            bar = panel.bar(place, value, width, color=colours[label(row)])
            mark = "~" * (measure == "joules" and row["energy_method"] == "estimated")
            text = f"{value:.0f}" if value >= 10 or not value else f"{value:.1f}"
            panel.bar_label(
                bar, ["<0.1" if 0 < value < 0.1 and not mark else mark + text], fontsize=7
            )
    panel.set_xticks(range(len(counts)), [f"{count} points" for count in counts])
    panel.set_xlim(-0.5, len(counts) - 0.5)
    panel.spines[["top", "right"]].set_visible(False)
    if measure in _SHARES:
        panel.set_ylim(0, 112)
    else:
        panel.margins(y=0.12)
