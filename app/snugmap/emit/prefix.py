"""The functions that cut a shape's map down to `count` points, and their checker's tests."""

from collections.abc import Iterator, Sequence

from snugmap.domain.fields import MAX_GRID
from snugmap.domain.fractal import place
from snugmap.domain.laws import SelfSimilar
from snugmap.emit.helpers import C_TYPES, Helpers, literal
from snugmap.emit.render import indented
from snugmap.ir.expr import Table, Type
from snugmap.ir.prefix import PrefixProgram

_TYPES = """\
typedef {index} $_index;
typedef $_shape_point $_point;

// The first `count` points. Fill it with $_init, and pass it to a kernel by value.
typedef struct {{
    $_index count;
    $_shape_domain shape;{shift}
}} $_domain;"""

_MOVES = """\
// Between the shape's coordinates and yours. They wrap, so that any point at all can be moved.
SNUGMAP_INLINE $_point $_from_shape(const $_domain *domain, $_shape_point point) {{
{forth}
    return point;
}}

SNUGMAP_INLINE $_shape_point $_to_shape(const $_domain *domain, $_point point) {{
{back}
    return point;
}}"""


def _moves(names: Sequence[str]) -> str:
    def moving(sign: str) -> str:
        return "\n".join(
            f"    point.{x} = (int)((unsigned)point.{x} {sign} (unsigned)domain->shift.{x});"
            for x in names
        )

    return _MOVES.format(forth=moving("+"), back=moving("-"))


def _init(program: PrefixProgram, names: Sequence[str], moved: bool) -> Iterator[str]:
    def chosen(values: Sequence[int]) -> str:
        texts = [literal(value, Type.I32) for value in values]
        return texts[0] if len(set(texts)) == 1 else f"few ? {texts[0]} : {texts[1]}"

    first, last = program.stages[0], program.stages[-1]
    yield "domain->count = 0;"
    yield f"if (count < 0 || count > {literal(last.reach, Type.I64)}) return false;"
    if first.size != last.size:
        yield f"const bool few = count <= {literal(first.reach, Type.I64)};  // 32 bits will do"
    size = "".join(f", {chosen(pair)}" for pair in zip(first.size, last.size, strict=True))
    yield f"if (!$_shape_init(&domain->shape{size})) return false;"
    for name, *pair in zip(names, first.shift, last.shift, strict=True) if moved else ():
        yield f"domain->shift.{name} = {chosen(pair)};"
    yield from ("domain->count = ($_index)count;", "return true;")


def prefix_parts(
    program: PrefixProgram, names: Sequence[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """The definitions that come first, and the lines of each function."""
    moved = any(any(stage.shift) for stage in program.stages)
    index = C_TYPES[Type.U32 if program.bits == 32 else Type.U64]
    types = _TYPES.format(index=index, shift="\n    $_point shift;" * moved)
    inner = "$_to_shape(domain, point)" if moved else "point"

    def returning_point(call: str) -> list[str]:
        return [f"return $_from_shape(domain, {call});" if moved else f"return {call};"]

    narrowing = "($_index)" * (program.bits < program.shape.bits)
    rank = f"$_shape_rank(&domain->shape, {inner})"
    functions = {
        "init": list(_init(program, names, moved)),
        "map": returning_point("$_shape_map(&domain->shape, index)"),
        "rank": [f"return {narrowing}{rank};"],
        "contains": [
            f"return $_shape_contains(&domain->shape, {inner}) &&",
            f"       {rank} < domain->count;",
        ],
        "next": returning_point(f"$_shape_next(&domain->shape, {inner})"),
    }
    if program.shape.strip_length:
        functions["strip_length"] = [
            f"return {narrowing}$_shape_strip_length(&domain->shape, {inner});"
        ]
    return [types, *([_moves(names)] if moved else [])], functions


def ordinal_source(law: SelfSimilar, levels: dict[str, int]) -> str:
    """For each level, by name: one more than a point's index in digit order, or 0 for a stranger.

    The digits are read in blocks, from tables that are filled by the fractal's definition.
    """
    helpers = Helpers()
    functions = []
    for name, level in levels.items():
        type = Type.U32 if len(law.cells) ** level <= Type.U32.high else Type.U64
        head = f"SNUGMAP_INLINE {C_TYPES[type]} snugmap_{name}_ordinal($_point point) {{"
        functions += [head, *indented(_ordinal(law, level, type, helpers)), "}\n"]
    tables = (text.replace("$", "snugmap") for text in helpers.definitions.values())
    return "\n".join([*tables, *functions])


def _ordinal(law: SelfSimilar, level: int, type: Type, helpers: Helpers) -> Iterator[str]:
    names, cells = law.coordinates, law.sorted_cells
    most = max(n for n in range(1, 16) if law.scale ** (n * len(names)) <= MAX_GRID)
    for x, shift in zip(names, law.shift(level), strict=True):
        yield f"unsigned {x} = (unsigned)point.{x} - {literal(shift, Type.U32)};"
    yield from ("unsigned entry, found = 1;", f"{C_TYPES[type]} ordinal = 1;")
    for done in range(0, level, most):
        digits = min(most, level - done)
        side = law.scale**digits
        entries = [0] * side ** len(names)
        for index in range(len(cells) ** digits):
            block = place(cells, law.scale, index, digits)
            entries[sum(x * side**axis for axis, x in enumerate(block))] = index + 1
        table = helpers.table(Table(f"block{digits}", entries), Type.U32).replace("$", "snugmap")
        code = " + ".join(f"{x} % {side}u * {side**axis}u" for axis, x in enumerate(names))
        yield f"entry = {table}((int)({code})), found &= entry != 0;"
        yield f"ordinal += (entry - 1) * {literal(len(cells) ** done, type)};"
        yield ", ".join(f"{x} /= {side}u" for x in names) + ";"
    yield f"return found & !({' | '.join(names)}) ? ordinal : 0;"
