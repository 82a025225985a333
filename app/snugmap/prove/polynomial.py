"""The proof for nested rows with polynomial bounds.

No row is empty, and each line's sums rise by its weight. So the sum over the lines of the points
below each counter is a point's place in the order, which `rank` must give and `map` must undo.
"""

from collections.abc import Sequence

from snugmap.domain.polynomial import SIZE, PolynomialDomain
from snugmap.ir.expr import Type
from snugmap.ir.program import INDEX, Program
from snugmap.ir.symbolic import to_term
from snugmap.ir.terms import Cond, Poly, either, every
from snugmap.prove.functions import Functions
from snugmap.prove.smt import Arithmetic
from snugmap.prove.verdict import Refuted
from snugmap.prove.walk import Path, Walker


class _RowWalker(Walker):
    """Knows that a line's weight counts points, so that it is positive within the rows."""

    def __init__(self, domain: PolynomialDomain) -> None:
        super().__init__(Arithmetic())
        self.domain = domain

    def _require_no_fall(self, path: Path, differences: list[Poly], length: Poly) -> None:
        domain = self.domain
        found = {
            n.counter: path.values[n.counter].term for n in domain.lines if n.counter in path.values
        }
        for depth, line in enumerate(domain.lines):
            theirs = [term.substitute(found) for term in (*domain.differences(depth), line.length)]
            if theirs == [*differences, length]:
                region = domain.region(depth).substitute(found)
                self.require("the outer counters are within their rows", path, region)
                return
        super()._require_no_fall(path, differences, length)


def _prove_counting(domain: PolynomialDomain, sizes: Path, walker: Walker) -> None:
    """A weight is 1 for the innermost line, and otherwise the sum of the next line's."""
    behind = domain.total
    for depth, (line, weight) in enumerate(zip(domain.lines, domain.weights, strict=True)):
        below, counter = domain.below(depth), Poly.of(line.counter)
        start, after, end = (
            below.substitute({line.counter: at}) for at in (Poly(), counter + 1, line.length)
        )
        walker.obligations += 1
        if start != Poly() or after - below != weight or end != behind:
            raise Refuted("the sums count the rows")
        if depth:
            walker.require("no row is empty", sizes.given(domain.region(depth)), line.length >= 1)
        behind = weight
    if behind != Poly.of(1):
        raise Refuted("the sums count the rows")


def _counters(domain: PolynomialDomain, point: Sequence[Poly]) -> dict[str, Poly]:
    at = dict(zip(domain.coordinates, point, strict=True))
    return {
        line.counter: (at[line.coordinate] - line.first.substitute(at))
        * (1 if line.step > 0 else -1)
        // abs(line.step)
        for line in domain.lines
    }


def _successor(domain: PolynomialDomain) -> list[Poly]:
    """The innermost row that has room moves on, and those within it start again."""
    following: dict[str, Poly] = {}
    for depth, line in enumerate(domain.lines):
        moved = {outer.coordinate: Poly.of(outer.coordinate) for outer in domain.lines[: depth + 1]}
        moved[line.coordinate] += line.step
        for inner in domain.lines[depth + 1 :]:
            moved[inner.coordinate] = inner.first.substitute(moved)
        room = (line.last - moved[line.coordinate]) * (1 if line.step > 0 else -1) >= 0
        following = {x: either(room, moved[x], following.get(x, moved[x])) for x in moved}
    return [following[name] for name in domain.coordinates]


def _prove_strips(domain: PolynomialDomain, functions: Functions, member: Cond) -> None:
    """A strip lies along the innermost row, and ends no later."""
    line = domain.lines[-1]
    if functions.program.step != tuple(
        line.step * (x == line.coordinate) for x in domain.coordinates
    ):
        raise Refuted("strip_length: a strip steps along the innermost row")
    for path, (length,) in functions.run("strip_length", member):
        room = line.last - Poly.of(line.coordinate) - (length - 1) * line.step
        within = (room * line.step >= 0) & length.between(1, Type.I32.high)
        functions.walker.require("is a positive int, and stays in its row", path, within)


def prove_polynomial(domain: PolynomialDomain, program: Program) -> int:
    """Gives the number of obligations."""
    walker = _RowWalker(domain)
    functions = Functions(program, walker)
    accepted = functions.accepted
    member: Cond = to_term(domain.where)
    point = [Poly.of(name) for name in domain.coordinates]
    walker.require("accepts only allowed sizes", accepted, Poly.of(SIZE).between(0, domain.top))
    _prove_counting(domain, accepted, walker)
    walker.require("counts the points", accepted, functions.count.equals(domain.total))
    in_extents = every(x.between(*span) for x, span in zip(point, program.extents, strict=True))
    walker.require("the coordinates are within their bounds", accepted.given(member), in_extents)
    rank = sum(map(domain.below, range(len(point))), Poly())

    for path, (answer,) in functions.run("contains"):
        walker.require("is true on the rows", path.given(member, in_extents), answer)
        walker.require("is false off the rows", path.given(answer), member)
    for path, (result,) in functions.run("rank", member):
        wanted = rank.substitute(_counters(domain, point))
        walker.require("adds up the lines", path, result.equals(wanted))
    for path, following in functions.run("next", member) if program.next else ():
        agree = every(map(Poly.equals, following, _successor(domain)))
        walker.require("gives the following point", path, agree)
    if program.strip_length:
        _prove_strips(domain, functions, member)
    for path, found in functions.run("map", Poly.of(INDEX) < functions.count):
        inside = member.substitute(dict(zip(domain.coordinates, found, strict=True)))
        walker.require("gives a point of the rows", path, inside)
        right = rank.substitute(_counters(domain, found)).equals(Poly.of(INDEX))
        walker.require("gives the point of that rank", path.given(inside), right)
    return walker.obligations
