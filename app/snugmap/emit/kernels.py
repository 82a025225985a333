"""Sources that run a header: the kernel that is measured, and the checker."""

from dataclasses import replace
from importlib.resources import files
from itertools import starmap

from snugmap.domain.affine import AffineDomain
from snugmap.domain.build import AnyDomain, TableDomain
from snugmap.domain.fractal import FractalDomain, place, top_level
from snugmap.domain.laws import SelfSimilar
from snugmap.domain.polynomial import PolynomialDomain
from snugmap.domain.prefix import PrefixDomain
from snugmap.domain.segments import SEGMENTS, SegmentedDomain, point_fields
from snugmap.domain.sorted_fractal import SortedFractal
from snugmap.domain.spec import Spec
from snugmap.domain.tiles import TileDomain
from snugmap.emit.prefix import ordinal_source
from snugmap.emit.render import Renderer
from snugmap.emit.tiles import census_source, fractal_tile_tests
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type
from snugmap.ir.floats import analyse
from snugmap.ir.interval import fits, span_of

_KERNEL = """
#ifndef SNUGMAP_KERNEL
#if defined(__CUDACC__) || defined(__HIP__)
#define SNUGMAP_KERNEL(name) extern "C" __global__ void name
#define SNUGMAP_WORKER_ARGUMENTS
#define SNUGMAP_WORKER ((unsigned long long)blockIdx.x * blockDim.x + threadIdx.x)
#define SNUGMAP_WORKERS ((unsigned long long)gridDim.x * blockDim.x)
#define SNUGMAP_CHUNK 1
#else
#define SNUGMAP_KERNEL(name) void name
#define SNUGMAP_WORKER_ARGUMENTS , unsigned long long worker, unsigned long long workers
#define SNUGMAP_WORKER worker
#define SNUGMAP_WORKERS workers
#define SNUGMAP_CHUNK 4096
#endif
#endif

{setup}

// Writes once a point: out[index] is the sum of its coordinates, for the indices below *room.
// Any grid covers the domain.
SNUGMAP_KERNEL($_write)(const $_domain *size, const unsigned long long *room,
                        unsigned *out SNUGMAP_WORKER_ARGUMENTS) {{
    const $_domain domain = *size;
    const unsigned long long end = domain.count < *room ? domain.count : *room;
    const unsigned long long stride = SNUGMAP_WORKERS * SNUGMAP_CHUNK;
    for (unsigned long long start = SNUGMAP_WORKER * SNUGMAP_CHUNK; start < end; start += stride) {{
        const unsigned long long left = end - start;
        const int length = SNUGMAP_CHUNK > 1 && left < SNUGMAP_CHUNK ? (int)left : SNUGMAP_CHUNK;
        for (int t = 0; t < length; t++) {{
            const $_point point = $_map(&domain, ($_index)start + ($_index)t);
            out[start + t] = {value};
        }}
    }}
}}
"""

_SETUP = """\
// Fills a domain in device memory from an array of the parameters. Launch it with one thread.
SNUGMAP_KERNEL($_setup)(const long long *parameters, $_domain *domain SNUGMAP_WORKER_ARGUMENTS) {{
    (void)parameters, (void)SNUGMAP_WORKERS;
    if (SNUGMAP_WORKER == 0) $_init(domain{arguments});
}}"""

_TABLE_SETUP = """\
// Fills a domain and its table in device memory. Launch it with one thread.
// `parameters` holds {layout}.
// *count becomes the number of points, or -1 outside the verified range.
SNUGMAP_KERNEL($_setup)(const long long *parameters, $_domain *domain, $_entry *table,
                        long long *count SNUGMAP_WORKER_ARGUMENTS) {{
    (void)SNUGMAP_WORKERS;
    if (SNUGMAP_WORKER == 0) *count = $_init(domain{arguments}) ? (long long)domain->count : -1;
}}"""

_CHECKER_OPENING = """
typedef unsigned long long snugmap_u64;
typedef struct {{ int value[6]; const long long *lengths; }} snugmap_size;
#define SNUGMAP_AXES {axes}
#define SNUGMAP_FIRST {first}
#define SNUGMAP_LAST {last}
#define SNUGMAP_EACH(SNUGMAP_DO) {each}
#ifdef __CUDACC__
#define SNUGMAP_TILE {gpu_tile}
#else
#define SNUGMAP_TILE {cpu_tile}
#endif
{state}
SNUGMAP_INLINE bool snugmap_open(const long long *parameters, $_domain *domain,
                                 snugmap_size *size SNUGMAP_STATE) {{
    for (int n = 0; n < 6; n++) size->value[n] = (int)parameters[n];
#ifdef SNUGMAP_PUSHED
    snugmap_push = (double)parameters[9];
#endif
    {opening}
}}
"""

_NO_STATE = "#define SNUGMAP_STATE\n#define SNUGMAP_GIVEN"

# The setup kernel has run, so every other kernel also takes its parameters and its domain.
_TABLE_STATE = """\
#define SNUGMAP_STATE , const long long *given, const $_domain *ready
#define SNUGMAP_GIVEN , given, ready

SNUGMAP_KERNEL(snugmap_room)(const long long *parameters,
                             long long *out SNUGMAP_WORKER_ARGUMENTS) {{
    (void)parameters, (void)SNUGMAP_WORKERS;
    if (SNUGMAP_WORKER == 0) out[0] = sizeof($_entry), out[1] = {entries};
}}
"""

_MAX_BITMAP = 2**15
_BITMAP = """SNUGMAP_INLINE unsigned snugmap_is_{name}(unsigned code) {{
    static const unsigned words[] = {{{words}}};
    return words[code / 32] >> code % 32 & 1;
}}
"""

# Opens a header whose estimates are pushed up (job[9] = 1) or down (-1) by their whole error bound.
PUSHED_OPENING = "#define SNUGMAP_PUSHED\nstatic __thread double snugmap_push;\n"


class PushingRenderer(Renderer):
    """Replaces each estimate by its ideal value, moved to one end of the proved error bound."""

    def estimate(self, value: Expr) -> str:
        core, offset, relative, absolute = analyse(value)
        moved = f"{self._ideal(core)} * (1 + snugmap_push * {float(relative)!r})"
        return f"({moved} + {float(offset)!r} + snugmap_push * {float(absolute)!r})"

    def _ideal(self, node: Expr) -> str:
        if node.op is Op.CONST:
            return repr(float(node.value))
        if node.op is Op.CAST:
            return f"(double)({self.expr(node.args[0])})"
        args = [self._ideal(arg) for arg in node.args]
        if node.op is Op.ROOT:
            return f"{'sqrt' if node.value == 2 else 'cbrt'}({args[0]})"
        symbol = {Op.ADD: "+", Op.MUL: "*", Op.DIV: "/"}[node.op]
        return f"({args[0]} {symbol} {args[1]})"


def _arguments(spec: Spec) -> list[str]:
    return [f", parameters[{n}]" for n in range(len(spec.parameters))]


def kernel_source(spec: Spec, table: bool = False) -> str:
    """To follow the header."""
    arguments, end = _arguments(spec), len(spec.parameters)
    layout = "the parameters, and then how many entries the table has room for"
    if spec.lengths:
        layout = f"the parameters, with `segments` for {spec.lengths}, and then the lengths"
        position = spec.parameters.index(spec.lengths)
        arguments[position] = f", parameters + {end}{arguments[position]}, table"
    elif table:
        arguments.append(f", table, parameters[{end}]")
    setup = (_TABLE_SETUP if table else _SETUP).format(arguments="".join(arguments), layout=layout)
    value = " + ".join(f"(unsigned)point.{name}" for name in point_fields(spec))
    return _KERNEL.format(setup=setup, value=value).replace("$", spec.name)


def tiles(spec: Spec) -> dict[str, int]:
    """Indices a window, by back end. In digit order, a fractal's is a power of its base."""
    if spec.tile and spec.cells:  # whose every test is a count of cells
        return {"cpu": 32, "gpu": 8}
    base = 2 if spec.order else len(spec.cells) or 2
    most = {"cpu": 1024, "gpu": 8}
    return {end: max(base**n for n in range(11) if base**n <= limit) for end, limit in most.items()}


def checker_source(domain: AnyDomain) -> str:
    """To follow the header and the kernel."""
    spec = domain.spec
    arguments = "".join(_arguments(spec))
    state, start = _NO_STATE, f"return $_init(domain{arguments});"
    if isinstance(domain, TableDomain):
        entries = "0" if spec.lengths else f"$_entries({arguments[2:]})"
        state = _TABLE_STATE.format(entries=entries)
        start = (
            f"size->lengths = given + {len(spec.parameters)}, *domain = *ready;\n    return true;"
        )
    if isinstance(domain, PrefixDomain):
        start = _prefix_opening(domain)
    if isinstance(domain, PrefixDomain):
        meaning = _prefix_tests(domain)
    elif isinstance(domain, TileDomain):
        tests = {"member": domain.where, "inside": domain.base.where, "precedes": domain.before}
        meaning = spec_tests(domain, **tests) + census_source(spec)
    elif spec.tile:
        meaning = _cells(spec) + fractal_tile_tests(spec)
    elif isinstance(domain, AffineDomain | TableDomain):
        meaning = spec_tests(domain, member=domain.where, precedes=domain.before)
    elif isinstance(domain, SortedFractal):
        meaning = _cells(spec) + spec_tests(domain, precedes=domain.before)
    else:
        meaning = _cells(spec) + _digits(spec)
    return _checker(spec, meaning, state, start)


def bare_checker_source(spec: Spec) -> str:
    """For a law with no spec: the header's functions are checked only against each other."""
    meaning = "".join(
        _test(name, "true", "(void)size, (void)a;") for name in ("member", "precedes")
    )
    return _checker(spec, meaning, _NO_STATE, "return $_init(domain, parameters[0]);")


def _checker(spec: Spec, meaning: str, state: str, start: str) -> str:
    opening = _CHECKER_OPENING.format(
        axes=len(point_fields(spec)),
        each=" ".join(f"SNUGMAP_DO({n}, {name})" for n, name in enumerate(point_fields(spec))),
        cpu_tile=tiles(spec)["cpu"],
        gpu_tile=tiles(spec)["gpu"],
        first=point_fields(spec)[0],
        last=spec.variables[-1],
        state=state,
        opening=start,
    )
    body = files("snugmap.emit").joinpath("checker.h").read_text()
    return (opening + meaning + body).replace("$", spec.name)


def _prefix_opening(domain: PrefixDomain) -> str:
    """The size is the shape's, then whether there are any points, and then the last one.

    That is the header's own, which the windows and the count of the box then put to the test.
    """
    narrow, wide = domain.stages(64)[0], domain.stages(64)[-1]
    size = f"parameters[0] <= {narrow.reach}ll ? {(*narrow.size, 0)[0]} : {(*wide.size, 0)[0]}"
    lines = [
        "if (!$_init(domain, parameters[0])) return false;",
        "const $_point last = $_map(domain, domain->count - (domain->count > 0));",
        f"size->value[0] = {size}, size->value[1] = domain->count > 0;",
        *(f"size->value[{n}] = last.{x};" for n, x in enumerate(domain.spec.variables, 2)),
        "return true;",
    ]
    return "\n    ".join(lines)


def _prefix_tests(domain: PrefixDomain) -> str:
    shape = domain.shape
    if isinstance(shape, FractalDomain):
        tests = _ordinal_tests(domain)
    else:
        tests = spec_tests(shape, lawful=shape.where, precedes=shape.before)
    last = ", ".join(f"size.value[{n + 2}]" for n in range(len(domain.coordinates)))
    within = "(size.value[1] != 0) & snugmap_lawful(size, a) & !snugmap_precedes(size, last, a)"
    return tests + _test("member", within, f"const $_point last = {{{last}}};")


def _ordinal_tests(domain: PrefixDomain) -> str:
    """Most counts fit 32 bits, where fewer digits are read and a compiler can vectorise."""
    assert isinstance(domain.law, SelfSimilar)
    (narrow,), (wide,) = domain.stages(64)[0].size, domain.stages(64)[-1].size
    tests = (
        f"#define SNUGMAP_NARROW (size.value[0] <= {narrow} && domain.shape.level <= {narrow})\n"
    )
    tests += ordinal_source(domain.law, {"narrow": narrow, "wide": wide})

    def by_width(text: str) -> str:
        arms = (text.replace("@", f"snugmap_{width}_ordinal") for width in ("narrow", "wide"))
        return f"size.value[0] <= {narrow} ? {' : '.join(arms)}"

    tests += _test("lawful", by_width("@(a) != 0"))
    if isinstance(domain.shape, SortedFractal):
        return tests + spec_tests(domain.shape, precedes=domain.shape.before)
    return tests + _test("precedes", by_width("@(a) < @(b)"))


def _test(name: str, text: str, first: str = "(void)size;") -> str:
    points = "$_point a" if name in ("member", "lawful", "inside") else "$_point a, $_point b"
    head = f"SNUGMAP_INLINE bool snugmap_{name}(snugmap_size size, {points})"
    return f"{head} {{\n    {first}\n    return {text};\n}}\n"


def spec_tests(domain: AnyDomain | PolynomialDomain, **tests: Expr) -> str:
    """The spec's own text as C, in one signed type: neither isl nor lowering has a hand in it."""
    renderer = Renderer(replace(domain.spec, name="snugmap"))
    renderer.places = {name: f"size.value[{n}]" for n, name in enumerate(domain.parameters)}
    for name, field in zip(domain.coordinates, point_fields(domain.spec), strict=True):
        renderer.places |= {name: f"a.{field}", f"{name}'": f"b.{field}"}
    if isinstance(domain, SegmentedDomain):
        length = domain.parameters[domain.position]
        renderer.places[SEGMENTS] = renderer.places[length]
        renderer.places[length] = "(int)size.lengths[a.segment]"
    spans = dict.fromkeys(renderer.places, (Type.I32.low, Type.I32.high))

    def typed(node: Expr, type: Type) -> Expr:
        if node.op is Op.VAR:
            return ir.cast(ir.var(node.value, Type.I32), type)
        args = tuple(typed(arg, type) for arg in node.args)
        return Expr(node.op, args, Type.BOOL if node.type is Type.BOOL else type, node.value)

    def function(name: str, test: Expr) -> str:
        narrow = all(fits(span_of(node, spans), Type.I32) for node in test.nodes())
        text = renderer.expr(typed(test, Type.I32 if narrow else Type.I64)).replace("$", "snugmap")
        return _test(name, text)

    functions = "".join(starmap(function, tests.items()))
    helpers = "".join(f"{text}\n" for text in renderer.helpers.definitions.values())
    return helpers.replace("$", "snugmap") + functions


def _cells(spec: Spec) -> str:
    """A fractal's points at level 1, and at the deepest level whose box is small, as bits."""
    axes = len(spec.variables)
    digits = max(n for n in range(1, 17) if spec.scale ** (n * axes) <= _MAX_BITMAP)

    def bitmap(name: str, level: int) -> str:
        side = spec.scale**level
        words = [0] * (side**axes // 32 + 1)
        for index in range(len(spec.cells) ** level):
            point = place(spec.cells, spec.scale, index, level)
            code = sum(x * side**n for n, x in enumerate(reversed(point)))
            words[code // 32] |= 1 << code % 32
        return _BITMAP.format(name=name, words=", ".join(f"{word}u" for word in words))

    sizes = f"#define SNUGMAP_SCALE {spec.scale}u\n#define SNUGMAP_BLOCK_DIGITS {digits}\n"
    sizes += f"#define SNUGMAP_BLOCK_SIDE {spec.scale**digits}u\n"
    return sizes + bitmap("cell", 1) + bitmap("block", digits)


def _digits(spec: Spec) -> str:
    offsets = ", ".join(str(offset) for cell in spec.cells for offset in cell)
    narrow = top_level(spec.cells, spec.scale, 32)
    return f"""
#define SNUGMAP_BASE {len(spec.cells)}
#define SNUGMAP_NARROW (sizeof($_index) > 4 && domain.level <= {narrow})
SNUGMAP_INLINE int snugmap_cell(int digit, int axis) {{
    static const int offsets[] = {{{offsets}}};
    return offsets[digit * {len(spec.variables)} + axis];
}}
"""
