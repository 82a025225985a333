"""Writes expressions as C, each in the outermost loop that it can stand in, and once.

A thread may have several cells along a coordinate. A value that varies with it is then a small
array, which a compiler keeps in registers.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from snugmap.kernel import nodes
from snugmap.kernel.emit.program import Program, braced
from snugmap.kernel.formula import Output
from snugmap.kernel.nodes import FUNCTIONS, Node, apply, const, walk

_LOOSE, _SUM, _PRODUCT, _TIGHT = 0, 5, 6, 7
_INFIX = {
    "or": ("||", 1),
    "and": ("&&", 2),
    "lt": ("<", 4),
    "le": ("<=", 4),
    "eq": ("==", 4),
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "over": ("/", _PRODUCT),
    "div": ("/", _PRODUCT),
    "mod": ("%", _PRODUCT),
}
_UNROLLED = 8  # a dense loop up to this long is unrolled whole

Cells = Mapping[
    Node, tuple[str, int]
]  # by coordinate: the counter of a thread's cells, and their number
Over = frozenset[Node]  # the coordinates that a statement loops over
Text = tuple[str, int]  # with how tightly it binds


@dataclass
class Scope:
    """With a `step`, the axis goes in groups of so many, and `ahead` runs once for each group."""

    axis: Node | None = None
    step: int = 1
    group: str = ""
    lane: str = ""
    ahead: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    known: dict[Node, str] = field(default_factory=dict)


class Values:
    """`places` gives the C of what the caller has computed itself, such as the coordinates."""

    def __init__(
        self,
        program: Program,
        places: Mapping[Node, str],
        roots: Iterable[Node] = (),
        cells: Cells | None = None,
    ) -> None:
        self.program, self.places, self.cells = program, dict(places), cells or {}
        self.scopes = [Scope()]
        self.steps: dict[Node, int] = {}  # by dense axis
        self.checked = False  # whether an index may lie outside its array
        roots = list(roots)
        self._uses = Counter(arg for each in walk(roots) for arg in each.args) + Counter(roots)

    @property
    def lines(self) -> list[str]:
        return self.scopes[-1].lines

    def over(self, each: Node) -> Over:
        return each.free & frozenset(self.cells)

    def subscript(self, over: Over, declaring: bool = False) -> str:
        return "".join(f"[{own[declaring]}]" for x, own in self.cells.items() if x in over)

    def each(self, over: Over, statement: str) -> str:
        loops = (f"SNUGMAP_EACH({n}, {end}) " for x, (n, end) in self.cells.items() if x in over)
        return "".join(loops) + statement

    @contextmanager
    def looping(self, axes: Sequence[Node], unrolled: bool = False) -> Iterator[None]:
        with ExitStack() as stack:
            for axis in axes:
                stack.enter_context(self._loop(axis, unrolled))
            yield

    @contextmanager
    def _loop(self, axis: Node, unrolled: bool) -> Iterator[None]:
        name, step = self.program.name(axis.value), self.steps.get(axis, 1)
        group, lane = (self.program.name(f"{axis.value}.{part}") for part in ("group", "lane"))
        scope = Scope(axis, step, group, lane)
        self.scopes.append(scope)
        yield
        self.scopes.pop()
        loop = "SNUGMAP_EACH" if unrolled or axis.extent <= _UNROLLED else "SNUGMAP_LOOP"
        lines = scope.lines
        if scope.ahead:
            own = f"const int {name} = {step} * {scope.group} + {scope.lane};"
            named = any(re.search(rf"\b{name}\b", line) for line in lines)
            lines = scope.ahead + braced(
                f"SNUGMAP_EACH({scope.lane}, {step})", [own] * named + lines
            )
            self.lines.extend(braced(f"{loop}({scope.group}, {axis.extent // step})", lines))
        else:
            self.lines.extend(braced(f"{loop}({name}, {axis.extent})", lines))

    def home(self, each: Node) -> int:
        """The innermost loop that it varies with."""
        return max((n for n, scope in enumerate(self.scopes) if scope.axis in each.free), default=0)

    def text(self, each: Node, over: Over = frozenset(), context: int = _LOOSE) -> str:
        text, binding = self._value(each, over)
        return text if binding >= context else f"({text})"

    def _value(self, each: Node, over: Over) -> Text:
        if each in self.places:
            return self.places[each], _TIGHT
        if not each.args and each.op not in ("load", "result"):
            return self._leaf(each)
        home = self.home(each)
        if each not in self.scopes[home].known:
            alone = self._uses[each] <= 1 and each.op not in ("fold", "place")
            if (
                alone
                and home == len(self.scopes) - 1
                and self.over(each) == over
                and not self.is_wide(each)
            ):
                return self.computed(each, over)
            inner, self.scopes = self.scopes, self.scopes[: home + 1]
            inner[home].known[each] = self.declared(each)
            self.scopes = inner
        return self.scopes[home].known[each], _TIGHT

    def is_wide(self, each: Node) -> bool:
        """Whether several of its values are read at once."""
        return False

    def _leaf(self, each: Node) -> Text:
        if each.op == "const":
            text = self.program.literal(each)
            return text, _PRODUCT if text.startswith("-") else _TIGHT
        if each.op == "plan":
            return f"plan.{each.value}", _TIGHT
        name = self.program.name(each.value)
        if each.op == "given" and not each.span and self.program.formula.real == "f64":
            return f"(double){name}", _TIGHT
        return "plan." * (
            each.value in self.program.formula.sizes and each.op == "given"
        ) + name, _TIGHT

    def wish(self, each: Node) -> str:
        stem = "test" if each.op in nodes.TESTS else "place" if each.op == "place" else "t"
        if each.op in ("load", "fold"):
            stem = (
                f"{each.value.name}_at"
                if each.op == "load"
                else f"{each.value[0]}_{each.value[1].value}"
            )
        return self.program.fresh(self.program.formula.labels.get(each, stem))

    def declared(self, each: Node) -> str:
        over, type = self.over(each), self.program.type(each)
        if each.op == "fold":
            fold, axis = each.value
            value = self.program.literal(nodes.identity(fold, each))
        else:
            value = self.computed(each, over)[0]
        name = self.wish(each)
        target = name + self.subscript(over)
        if over:
            self.lines.append(f"{type} {name}{self.subscript(over, True)};")
            self.lines.append(self.each(over, f"{target} = {value};"))
        else:
            self.lines.append(f"{'const ' * (each.op != 'fold')}{type} {name} = {value};")
        if each.op == "fold":
            with self.looping([axis]):
                part = self.text(each.args[0], over)
                self.lines.append(self.each(over, self.program.folded(fold, each, target, part)))
        return target

    def computed(self, each: Node, over: Over) -> Text:
        op, args, program = each.op, each.args, self.program

        def call(function: str, cast: str = "") -> Text:
            return f"{cast}{function}({', '.join(self.text(arg, over) for arg in args)})", _TIGHT

        if op in ("load", "result"):
            return self.read(each, over)
        if op == "place":
            point = ", ".join(f"(long long){self.text(arg, over, _TIGHT)}" for arg in args)
            return f"{program.formula.name}_place(&plan.domain, {point})", _TIGHT
        if op == "real":
            return f"({program.type(each)}){self.text(args[0], over, _TIGHT)}", _TIGHT
        if op == "not":
            return f"!{self.text(args[0], over, _TIGHT)}", _TIGHT
        if op == "select":
            test, yes, no = (self.text(arg, over, 1) for arg in args)
            return f"{test} ? {yes} : {no}", _LOOSE
        if op in ("min", "max"):
            wide = next((arg for arg in args if not arg.is_narrow), each)
            return call(f"snugmap_{op}_{program.suffix(wide)}")
        if op in (*FUNCTIONS, "pow") or (op == "abs" and not each.span):
            return call("fabs" if op == "abs" else op)
        if op == "abs" or (op in ("div", "mod") and (args[0].span or (0,))[0] < 0):
            return call(f"snugmap_{op}", "(int)" * each.is_narrow)
        if op == "mul" and args[0].is_const(-1) and (each.is_narrow or not each.span):
            return f"-{self.text(args[1], over, _TIGHT)}", _PRODUCT
        if op == "mul" and not each.span and each in program.formula.ties:
            return call(f"snugmap_product_{program.suffix(each)}")
        symbol, binding = _INFIX[op]
        widened = each.span and not each.is_narrow and all(arg.is_narrow for arg in args)
        inner = max(binding, 3 if op == "or" else _SUM if op in ("lt", "le", "eq") else 0)
        left = "(long long)" * bool(widened) + self.text(
            args[0], over, _TIGHT if widened else inner
        )
        return f"{left} {symbol} {self.text(args[1], over, max(inner, binding + 1))}", binding

    def presence(self, read: Node) -> Node:
        """Whether the cell that it reads exists."""
        formula, array = self.program.formula, read.value
        count = len(formula.coordinates) * array.packed
        tests = []
        if array.packed and (place := nodes.place(read.args[:count])) not in self.places:
            tests.append(apply("le", 0, place))
        for index, length in zip(read.args[count:], array.shape, strict=True):
            if self.checked and index.free & set(formula.coordinates):
                tests += [apply("le", 0, index), apply("lt", index, length)]
        return nodes.combined("and", tests or [const(1)])

    def read(self, each: Node, over: Over) -> Text:
        program = self.program
        if each.op == "result":
            address, present = program.slot(each)
            cell = f"{program.workspace(each.value)}[{self.text(address, over)}]"
            cell = (
                f"({program.type(each)})" * (program.kept_as(each.value) != program.suffix(each))
                + cell
            )
            absent = program.identity(each.value)
        else:
            array, present = each.value, self.presence(each)
            at, name = (
                self.text(program.formula.address(array, each.args), over),
                program.name(array.name),
            )
            cell = f"snugmap_load_f16({at}, {name})" if array.element == "f16" else f"{name}[{at}]"
            cell = f"({program.type(each)})" * (array.element != program.suffix(each)) + cell
            absent = program.literal(nodes.identity("sum", each))
        if present.is_const(1):
            return cell, _TIGHT
        return f"{self.text(present, over, 1)} ? {cell} : {absent}", _LOOSE

    def store(self, output: Output, guard: str = "") -> None:
        """Under the loops of its dense axes that are not the caller's."""
        over, program = frozenset(self.cells), self.program
        own = [
            v
            for v in output.variables
            if v.op == "axis" and v not in program.passes.batch and v not in self.places
        ]
        with self.looping(own):
            value = self.text(output.body, over)
            address = self.text(program.formula.address(output.array, output.indices), over)
            self.lines.append(self.each(over, guard + program.stored(output.array, address, value)))
