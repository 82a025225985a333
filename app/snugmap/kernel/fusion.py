"""Uses repair terms, so that a reduction need not wait for a sweep to finish the one it reads."""

from dataclasses import replace
from functools import cache

from snugmap.kernel import nodes
from snugmap.kernel.formula import Formula, written
from snugmap.kernel.nodes import Node, Reduction, apply, const, results_in, substitute
from snugmap.kernel.repair import NoRepair, Repair, derive_repair, old

Links = dict[Node, Repair]  # by the result that a reduction reads while that is still running


@cache
def _repair(reduction: Reduction, result: Node) -> Repair | NoRepair:
    try:
        return derive_repair(reduction, result)
    except NoRepair as reason:
        return reason


def _obstacle(reduction: Reduction, result: Node, repair: Repair, online: bool) -> str:
    """Why a total cannot be repaired each time that the result moves."""
    if reduction.fold != "sum" or not repair.shrinks:
        return "would lose digits or overflow, unlike a sum that shrinks as an extreme moves"
    if not online or len(reduction.kept) != 1:
        return "needs all terms in one block, as only a row of 2-D tiles has them"
    if result is not result.value.node or result.value.kept != reduction.kept:
        return "is for a result under other indices"
    if any(r is not result and r.value.fold != "sum" for r in results_in(repair.change)):
        return "reads another extreme, which may be moving too"
    return ""


def _as_it_is(test: Node, truth: bool) -> Node:
    return test if truth else apply("not", test)


def fuse(formula: Formula, online: bool) -> tuple[Formula, dict[Reduction, Links], list[str]]:
    """The formula with the repairs that are made once, those made all along, and what was done."""
    labels = dict(formula.labels)
    moved: list[tuple[Node, Node, Repair]] = []

    @cache
    def anchored(reduction: Reduction) -> Node:
        """Its value, from a reduction that holds at a constant each result that it can."""
        total = nodes.fold_points(reduction.fold, reduction.kept, rewritten(reduction.body))
        changes: list[tuple[Node, Repair, Node]] = []
        for result in [] if reduction.node in formula.ties else list(results_in(total.value.body)):
            found = _repair(total.value, result)
            if isinstance(found, Repair) and not found.shrinks and found.anchor is not None:
                anchor = const(found.anchor if result.span else float(found.anchor))
                reads = nodes.reading(total.value.body, result, _as_it_is)
                body = substitute(total.value.body, {result: anchor})
                total = nodes.fold_points(reduction.fold, reduction.kept, nodes.real(body))
                changes.append((result, found, reads))
        if reduction.node in labels:
            labels.setdefault(total, labels[reduction.node] + "_terms" * bool(changes))
        value = total
        for result, repair, reads in changes:
            held = substitute(repair.change, {old(result): const(repair.anchor or 0)})
            # A total with no term that reads the result stays as it is: the result may well be 0.
            present = nodes.any_point(reduction.kept, nodes.dense_axes(result), reads)
            labels.setdefault(present, "present")
            value = apply("select", apply("lt", 0, present), apply(repair.op, value, held), value)
            moved.append((total, result, repair))
        return value

    @cache
    def rewritten(each: Node) -> Node:
        if each.op != "result":
            new = nodes.rebuilt(each, map(rewritten, each.args))
        else:
            own = each.value.node.args
            new = substitute(anchored(each.value), dict(zip(own, each.args, strict=True)))
        if each in labels:
            labels.setdefault(new, labels[each])
        return new

    outputs = [replace(each, body=rewritten(each.body)) for each in formula.outputs]
    fused = replace(formula, outputs=outputs, labels=labels)
    names, notes = fused.reduction_names(), []
    for total, result, repair in moved:
        notes.append(
            f"{names.get(total.value, 'A reduction')} holds {written(result, fused, names)} at "
            f"{repair.anchor}, and is repaired once, at the end, by {repair.text}."
        )
    links: dict[Reduction, Links] = {each: {} for each in names}
    for reduction, name in names.items():
        for result in results_in(reduction.body):
            found, read = _repair(reduction, result), written(result, fused, names)
            if isinstance(found, NoRepair):
                notes.append(f"{name} waits a pass for {read}: {found}.")
            elif obstacle := _obstacle(reduction, result, found, online):
                notes.append(
                    f"{name} waits a pass for {read}: its repair, {found.text}, {obstacle}."
                )
            else:
                links[reduction][result] = found
                notes.append(f"{name} follows {read} as it runs, by the repair {found.text}.")
    return fused, links, notes
