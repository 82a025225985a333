"""Calls of a model's function in the interpreter, with every value that they passed through."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from snugmap.check.function import Function, Operation
from snugmap.check.machine import Number, Run, TooLong
from snugmap.ir.expr import Expr
from snugmap.ir.interpret import Values


@dataclass
class Sample:
    theirs: dict[str, Number]  # the variables of the function as written
    ours: Values = field(default_factory=dict)  # those of the lowered one, so far


@dataclass
class Observations:
    samples: list[Sample] = field(default_factory=list)
    spans: dict[Expr, tuple[Number, Number]] = field(default_factory=dict)  # of each operand

    def watch(self, node: Operation, args: Sequence[Number], _: Number) -> None:
        for arg, value in zip(node.args, args, strict=True):
            low, high = self.spans.get(arg, (value, value))
            self.spans[arg] = min(low, value), max(high, value)

    def span(self, node: Expr) -> tuple[Number, Number]:
        return self.spans.get(node, (0, 0))


def observe(function: Function, calls: Iterable[Values]) -> Observations:
    found = Observations()
    for inputs in calls:
        try:
            run = Run(function.body, inputs, watch=found.watch)
        except TooLong:
            continue
        if run.fault is None:
            found.samples.append(Sample(run.values))
    return found
