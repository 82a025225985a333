"""The published maps, each written from its mathematics in the fastest exact form found."""

from collections.abc import Sequence

from snugmap.bench.schedules import lines_loop
from snugmap.bench.suite import Method
from snugmap.domain.spec import Spec

# Row r of a triangle starts at r (r + 1) / 2.
_LAMBDA = """\
    const int row = (int)(sqrt(2.0 * {k} + 0.25) - 0.5);
    const int column = (int)((unsigned){k} - (unsigned)((snugmap_u64)row * (row + 1) / 2));"""

# The real root of t (t + 1) (t + 2) = 6 w. Adding 1/2 to the index keeps it clear of integers.
_CARDANO = """\
    const double w = index + 0.5, cube = cbrt(3.0 * w + sqrt(9.0 * w * w - 1.0 / 27.0));
    const int layer = (int)(cube + 1.0 / (3.0 * cube) - 1.0);
    const $_index rest = index - ($_index)((snugmap_u64)layer * (layer + 1) * (layer + 2) / 6);"""

# A short row and a long one make one line of a rectangle.
_FOLD = """\
            const int row = t < short_row ? short_row - 1 : rows - 1 - (int)line;
            const int column = t < short_row ? t : t - short_row;"""

_DIGITS = """\
    {tables}
    unsigned step = 1;
    {zeros}
    for (int depth = 0; depth < domain->level; depth++, index /= {base}u, step *= {scale}u) {{
        const unsigned digit = (unsigned)(index % {base}u);
        {sums}
    }}"""


def _assign(spec: Spec, *values: str) -> str:
    return "".join(f" point.{x} = {v};" for x, v in zip(spec.variables, values, strict=True))


def _fold(rows: str, assignment: str) -> Method:
    outer = f"const int rows = {rows}, short_row = (int)line + 1 - rows % 2;"
    loop = lines_loop(f"({rows} + 1) / 2", f"({rows}) | 1", outer, _FOLD + assignment)
    return Method("Jung's fold", "published", loop=loop)


def triangle(spec: Spec) -> list[Method]:
    point = _assign(spec, "row", "column")
    return [
        Method("float64 lambda", "published", _LAMBDA.format(k="index") + point),
        _fold(f"domain->{spec.parameters[0]}", point),
    ]


def pairs(spec: Spec) -> list[Method]:
    """The triangle of one row less, read backwards."""
    n = f"domain->{spec.parameters[0]}"
    point = _assign(spec, f"{n} - 2 - row", f"{n} - 1 - column")
    formula = _LAMBDA.format(k="(domain->count - 1 - index)")
    return [Method("float64 lambda", "published", formula + point), _fold(f"{n} - 1", point)]


def tetrahedron(spec: Spec) -> list[Method]:
    formula = f"{_CARDANO}\n{_LAMBDA.format(k='rest')}{_assign(spec, 'layer', 'row', 'column')}"
    return [Method("float64 Cardano", "published", formula)]


def _offset(name: str, offsets: Sequence[int]) -> tuple[str, str]:
    """A declaration, and the offset of `digit`: bits of a constant if they fit, or else a table."""
    width = max(1, max(offsets).bit_length())
    if width * len(offsets) > 64:
        entries = ", ".join(map(str, offsets))
        return f"static const unsigned {name}[] = {{{entries}}};", f"{name}[digit]"
    packed = sum(offset << width * digit for digit, offset in enumerate(offsets))
    constant = f"{packed}{'u' if packed < 2**32 and width * len(offsets) <= 32 else 'ull'}"
    return "", f"((unsigned)({constant} >> {width} * digit) & {2**width - 1}u)"


def fractal(spec: Spec) -> list[Method]:
    axes = enumerate(zip(*spec.cells, strict=True))
    tables, offsets = zip(*(_offset(f"offsets{n}", axis) for n, axis in axes), strict=True)
    sums = zip(spec.variables, offsets, strict=True)
    loop = _DIGITS.format(
        tables=" ".join(tables),
        zeros=_assign(spec, *("0" for _ in spec.variables)),
        base=len(spec.cells),
        scale=spec.scale,
        sums=" ".join(f"point.{x} += (int)({offset} * step);" for x, offset in sums),
    )
    return [Method("digit loop", "published", loop, ordered=not spec.order)]
