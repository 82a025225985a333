"""Symbolic calls of a program's functions, at any size that its `init` accepts."""

from collections.abc import Iterator

from snugmap.ir.expr import Expr, Type
from snugmap.ir.program import MAX_COUNT, TESTS, Body, Program
from snugmap.ir.symbolic import Term
from snugmap.ir.terms import Cond, Poly
from snugmap.prove.form import require_well_formed
from snugmap.prove.verdict import Refuted, Unknown
from snugmap.prove.walk import Path, Value, Walker


class Functions:
    """Results need only agree modulo their type: the proof then shows that they are in range."""

    def __init__(self, program: Program, walker: Walker) -> None:
        require_well_formed(program)
        self.program, self.walker = program, walker
        ends = list(self._call("init", program.init, Path({})))
        if len(ends) != 1:
            raise Unknown("init: has one path")
        self.accepted, (count,) = ends[0]
        self.count: Poly = count.term
        most = MAX_COUNT[program.bits]
        if count.span[1] > most:
            walker.require("the count fits the index", self.accepted, self.count <= most)
        self.accepted = self.accepted.given(self.count <= most)
        if not walker.theory.possible(self.accepted.facts):
            raise Refuted(f"init: some size has fewer than 2^{most.bit_length()} points")

    def run(self, function: str, *facts: Cond) -> Iterator[tuple[Path, list[Term]]]:
        body = self.program.functions()[function]
        for path, results in self._call(function, body, self.accepted.given(*facts)):
            yield path, [result.term for result in results]

    def _call(self, function: str, body: Body, path: Path) -> Iterator[tuple[Path, list[Value]]]:
        self.walker.function = function
        for name, (type, span) in self.program.inputs(function).items():
            if not type.low <= span[0] <= span[1] <= type.high:
                raise Refuted(f"{function}: `{name}` fits {type.name}")
            argument = Poly.of(name)
            path = path.binding({name: Value(argument, span, type)}).given(argument.between(*span))
        point = [Type.I32] * len(self.program.extents)
        wanted = {"map": point, "next": point} | {name: [Type.BOOL] for name in TESTS}
        types = wanted.get(function, [self.program.index_type])
        if len(types) != len(body.results) or not all(map(_holds, body.results, types)):
            raise Refuted(f"{function}: gives results of the right types")
        return self.walker.body(path, body)


def _holds(result: Expr, type: Type) -> bool:
    if type is Type.BOOL:
        return result.type is Type.BOOL
    return result.type in (Type.I32, Type.I64) or (
        result.type.wraps and result.type.bits >= type.bits
    )
