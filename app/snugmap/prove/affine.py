"""The proof for an affine domain.

The outline is shown to count the domain. Then `init` must give its count, `rank` its sum of the
points below each axis's value, and `map` the axes at which that sum is the index. `contains` and
`next` are compared with the spec itself.
"""

from snugmap.domain.affine import AffineDomain
from snugmap.domain.tiles import TileDomain
from snugmap.ir.expr import Type
from snugmap.ir.program import INDEX, Program, statements_in
from snugmap.ir.symbolic import to_term
from snugmap.ir.terms import Cond, Poly, every
from snugmap.prove.functions import Functions
from snugmap.prove.outline import prove_outline
from snugmap.prove.path import Path
from snugmap.prove.scans import ScanWalker
from snugmap.prove.tiles import prove_tiles
from snugmap.prove.verdict import Unknown


def prove_affine(domain: AffineDomain, program: Program) -> int:
    """Gives the number of obligations."""
    walker = ScanWalker(program, domain.assumed)
    prove_outline(domain, program.outline, walker)
    functions = Functions(program, walker)
    accepted, member = functions.accepted, domain.condition
    point = [Poly.of(name) for name in domain.coordinates]
    walker.require("only assumed sizes are accepted", accepted, domain.assumed)
    walker.require("counts the points", accepted, functions.count.equals(walker.count))
    in_extents = every(x.between(*span) for x, span in zip(point, program.extents, strict=True))
    walker.require("the coordinates are within their bounds", accepted.given(member), in_extents)

    for path, (answer,) in functions.run("contains"):
        walker.require("is the spec's condition", path, (answer & member) | (~answer & ~member))
    if program.next:
        _prove_next(domain, functions)
    if program.strip_length:
        _prove_strips(domain, functions, program.step)
    if isinstance(domain, TileDomain):
        prove_tiles(domain, functions)

    walker.at_a_point()
    rank = sum((Poly.of(f"{a.name}_below") for a in program.outline if not a.determined), Poly())
    ranks = list(functions.run("rank", member))
    if len(ranks) != 1:
        raise Unknown("rank: has one path")
    path, (result,) = ranks[0]
    walker.require("adds up the axes", path, result.equals(rank))

    if any(map(walker.is_scan, statements_in(program.map))):
        for path, found in functions.run("map", Poly.of(INDEX) < functions.count):
            agree = every(got.equals(x) for got, x in zip(found, point, strict=True))
            walker.require("gives the point that it found", path, agree)
    else:
        _prove_by_rank(domain, functions, rank, walker.spelled)
    return walker.obligations


def _at(domain: AffineDomain, point: list[Poly], mark: str = "") -> dict[str, Poly]:
    return {name + mark: x for name, x in zip(domain.coordinates, point, strict=True)}


def _prove_next(domain: AffineDomain, functions: Functions) -> None:
    """If any point comes later, the result is a later point, and that one does not precede it."""
    later = [Poly.of(f"{name}'") for name in domain.coordinates]
    before: Cond = to_term(domain.before)
    followed = domain.condition.substitute(_at(domain, later)) & before
    for path, following in functions.run("next", domain.condition):
        there = _at(domain, following, "'")
        overtakes = before.substitute(_at(domain, later) | there)
        goal = domain.condition.substitute(_at(domain, following)) & before.substitute(there)
        functions.walker.require(
            "gives the following point", path.given(followed), goal & ~overtakes
        )


def _prove_strips(domain: AffineDomain, functions: Functions, step: tuple[int, ...]) -> None:
    """Each point of a strip but the last is followed by the one a step further, and by no other."""
    t, before = Poly.of("strip@"), to_term(domain.before)
    here = [Poly.of(x) + t * move for x, move in zip(domain.coordinates, step, strict=True)]
    there = [x + move for x, move in zip(here, step, strict=True)]
    other = [Poly.of(f"{name}'") for name in domain.coordinates]

    def precedes(first: list[Poly], second: list[Poly]) -> Cond:
        ordered: Cond = before.substitute(_at(domain, first) | _at(domain, second, "'"))
        return ordered

    def member(point: list[Poly]) -> Cond:
        return domain.condition.substitute(_at(domain, point))

    between = member(other) & precedes(here, other) & precedes(other, there)
    for path, (length,) in functions.run("strip_length", domain.condition):
        functions.walker.require("is a positive int", path, length.between(1, Type.I32.high))
        functions.walker.require(
            "covers only consecutive points",
            path.given(t.between(0, length - 2), member(here)),
            member(there) & precedes(here, there) & ~between,
        )


def _prove_by_rank(
    domain: AffineDomain, functions: Functions, rank: Poly, spelled: dict[str, Poly]
) -> None:
    """For a map that does not follow the outline: its point is in the domain, and has that rank."""
    terms: dict[str, Poly] = {}
    for name, term in spelled.items():
        terms[name] = term.substitute(terms)
    accepted, walker = functions.accepted, functions.walker
    values = {
        name: value._replace(term=value.term.substitute(terms))
        for name, value in accepted.values.items()
    }
    functions.accepted = Path(values).given(*(fact.substitute(terms) for fact in accepted.facts))
    index, rank = Poly.of(INDEX), rank.substitute(terms)
    for path, found in functions.run("map", index < functions.count.substitute(terms)):
        inside = domain.condition.substitute(_at(domain, found))
        walker.require("gives a point of the domain", path, inside)
        right = rank.substitute(_at(domain, found)).equals(index)
        walker.require("gives the point of that rank", path.given(inside), right)
