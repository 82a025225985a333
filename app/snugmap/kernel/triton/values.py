"""Writes expressions as Triton, on blocks of up to two dimensions, each as far out as it can be."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from snugmap.kernel import nodes
from snugmap.kernel.formula import Formula
from snugmap.kernel.nodes import FUNCTIONS, REACH, TESTS, Array, Node, Reduction, apply, const, walk
from snugmap.kernel.opencl import NUMPY_TYPES
from snugmap.kernel.triton.scopes import TIGHT, Dims, Scopes, Value

TYPES = {name: f"tl.{type}" for name, type in (NUMPY_TYPES | {"i1": "int1"}).items()}

_LOOSE, _SUM, _PRODUCT = 0, 5, 6
# With how tightly it binds, and how tightly its left operand must.
_INFIX = {
    "lt": ("<", 1, _SUM),
    "le": ("<=", 1, _SUM),
    "eq": ("==", 1, _SUM),
    "or": ("|", 2, _SUM),
    "and": ("&", 3, 3),
    "add": ("+", _SUM, _SUM),
    "sub": ("-", _SUM, _SUM),
    "mul": ("*", _PRODUCT, _PRODUCT),
    "over": ("/", _PRODUCT, _PRODUCT),
    "div": ("//", _PRODUCT, _PRODUCT),
    "mod": ("%", _PRODUCT, _PRODUCT),
}
_CALLS = {name: f"tl.{name}" for name in (*FUNCTIONS, "abs")} | {
    "tanh": "_tanh",
    "pow": "_power",
    "div": "_floor_div",
    "mod": "_floor_mod",
}
_LONGEST = 64  # characters, beyond which a value gets a name


def low_of(position: int) -> Node:
    """The least value of a coordinate. As for `extent_of`, the host computes it."""
    return nodes.node("given", (), f"_low{position}", REACH)


def extent_of(position: int) -> Node:
    return nodes.node("given", (), f"_extent{position}", (0, 2**31 - 1))


def within(pairs: Iterable[tuple[Node, Node]]) -> Iterable[Node]:
    """The tests that indices lie below their lengths, but for those that always hold."""
    for index, length in pairs:
        assert index.span and length.span
        yield from [apply("le", 0, index)] * (index.span[0] < 0)
        yield from [apply("lt", index, length)] * (index.span[1] >= length.span[0])


class Values(Scopes):
    """`arguments` collects what the kernel takes, with what the host passes for each."""

    def __init__(self, formula: Formula, roots: Sequence[Node]) -> None:
        super().__init__(formula.geometry.name)
        self.formula, self.prefix = formula, formula.geometry.name
        self.totals = formula.reduction_names()
        self.arguments: dict[str, str] = {}
        self.uses = Counter(arg for each in walk(roots) for arg in each.args) + Counter(roots)
        for name in (*formula.sizes, *(array.name for array in formula.arrays)):
            self.name(name, name)

    def argument(self, passed: str, wish: str = "") -> str:
        name = self.name(wish or passed, passed)
        self.arguments[name] = passed
        return name

    def type(self, each: Node) -> str:
        return self.formula.real if not each.span else "i32" if each.is_narrow else "i64"

    def literal(self, number: float, type: str) -> str:
        if type[0] != "f":
            return str(int(number))
        with np.errstate(over="ignore"):
            value = np.dtype(NUMPY_TYPES[type]).type(number)
        return str(value) if math.isfinite(value) else f'float("{value}")'

    def filled(self, dims: Dims, number: float, type: str) -> str:
        return f"tl.full({self.shape(dims)}, {self.literal(number, type)}, {TYPES[type]})"

    def text(self, each: Node, dims: Dims, type: str = "", context: int = _LOOSE) -> str:
        """It broadcasts to `dims`."""
        type = type or self.type(each)
        if each.op == "const":
            return self.filled((), each.value, type)
        text, own, found, binding = self.value(each, dims)
        suffix = f".to({TYPES[type]})" * (found != type)
        if own and len(own) < len(dims):
            suffix += "[:, None]" if own[0] is dims[0] else "[None, :]"
        elif own and own != dims:
            text, binding = f"tl.trans({text})", TIGHT
        return (f"({text})" if binding < (TIGHT if suffix else context) else text) + suffix

    def whole(
        self, each: Node, dims: Dims, type: str = "", tests: Sequence[Node] = (), other: float = 0
    ) -> str:
        """It has just these dimensions, and is `other` where a test fails."""
        type = type or self.type(each)
        text = self.text(each, dims, type)
        if tests:
            text = f"tl.where({self.mask(tests, dims)}, {text}, {self.literal(other, type)})"
        if each.free.union(*(test.free for test in tests)).issuperset(dims):
            return text
        return f"tl.broadcast_to({text}, {self.shape(dims)})"

    def mask(self, tests: Sequence[Node], dims: Dims) -> str:
        return self.text(nodes.combined("and", tests), dims, "i1")

    def _guard(self, tests: Sequence[Node], dims: Dims) -> str:
        """Triton's interpreter makes numbers of a truth that it spreads over lanes."""
        is_spread = any(each.op == "inside" or each.free.isdisjoint(dims) for each in tests)
        return f"({self.mask(tests, dims)}) != 0" if dims and is_spread else self.mask(tests, dims)

    def unpadded(self, variables: Iterable[Node]) -> list[Node]:
        """The tests that lanes lie within their dense axes."""
        axes = (each for each in nodes.by_name(variables) if each.op == "axis")
        return [apply("lt", a, a.extent) for a in axes if a.extent % (self.lanes(a) or 1)]

    def value(self, each: Node, order: Dims) -> Value:
        if scope := self.binder(each):
            return scope.bound[each]
        home = 0 if each.op == "given" else self.home(each)
        if each not in self.scopes[home].known:
            is_lifted = home < len(self.scopes) - 1 and not each.span
            with self.back_in(home):
                value = self._computed(each, tuple(v for v in order if v in each.free))
                is_plain = self.uses[each] < 2 and each not in self.formula.labels
                is_brief = each.op not in ("load", "result", "place", "inside", "fold")
                if (
                    is_plain
                    and is_brief
                    and not is_lifted
                    and len(value.text) <= _LONGEST
                    and each.op != "given"
                ):
                    return value
                self.scopes[home].known[each] = self.named(each, value)
        return self.scopes[home].known[each]

    def named(self, each: Node, value: Value) -> Value:
        if value.text.isidentifier():
            return value
        wish = each.op if each.op in ("place", "inside") else "t"
        wish = f"{each.value.name}_at" if each.op == "load" else self.formula.labels.get(each, wish)
        name = self.name(wish, (each, len(self.scopes), value.dims, value.type))
        self.write(f"{name} = {value.text}")
        return Value(name, value.dims, value.type)

    def fold(self, each: Node, dims: Dims) -> Value:
        raise NotImplementedError

    def _computed(self, each: Node, dims: Dims) -> Value:
        op, args, type = each.op, each.args, self.type(each)
        if op == "given":
            return self._given(each, type)
        if op == "fold":
            return self.fold(each, dims)
        if op in ("load", "result"):
            return self._read(each, dims)
        if op in ("place", "inside"):
            self.arguments["domain"] = "_domain"
            point = ", ".join(self.text(arg, dims) for arg in args)
            if op == "inside":
                return Value(f"{self.prefix}_contains(domain, {point})", dims, "i1")
            if self._is_point(each):
                return Value(f"{self.prefix}_rank(domain, {point}).to(tl.int64)", dims, type)
            return Value(f"_place(domain, {point})", dims, type)
        if op == "real":
            return Value(self.text(args[0], dims, type, TIGHT), dims, type)
        if op == "not":
            return Value(f"{self.text(args[0], dims, 'i1', _SUM)} == 0", dims, "i1", 1)
        return self._operation(each, dims)

    def _operation(self, each: Node, dims: Dims) -> Value:
        op, operands = each.op, each.args[each.op == "select" :]
        types = {self.type(arg) for arg in (*operands, *[each] * (op not in TESTS))}
        type = "i1" if op in ("and", "or") else max(types)

        def operand(position: int, context: int = _LOOSE) -> str:
            """A bare number takes the other's type, but may be rounded to f32 on the way."""
            arg = operands[position]
            is_bare = arg.op == "const" and type in ("f32", "i32", "i64") and op != "pow"
            if is_bare and operands[-1 - position].op != "const" and not 0 < abs(arg.value) < 1e-37:
                return self.literal(arg.value, type)
            if type == "i1" and dims and arg.free.isdisjoint(dims):  # see _guard
                return f"tl.where({self.text(arg, dims, type)}, 1, 0).to(tl.int1)"
            return self.text(arg, dims, type, context)

        if op in _INFIX and not (op in ("div", "mod") and (operands[0].span or (0,))[0] < 0):
            symbol, binding, left = _INFIX[op]
            text = f"{operand(0, left)} {symbol} {operand(1, max(left, binding + 1))}"
            return Value(text, dims, "i1" if op in TESTS else type, binding)
        listed = ", ".join(map(operand, range(len(operands))))
        if op == "select":
            return Value(f"tl.where({self.text(each.args[0], dims, 'i1')}, {listed})", dims, type)
        if op in ("min", "max"):
            return Value(extreme(op, listed, type[0] == "f"), dims, type)
        return Value(f"{_CALLS[op]}({listed})", dims, type)

    def _given(self, each: Node, type: str) -> Value:
        """Triton would round a real argument to f32, and makes a constant of a 1."""
        element = next((a.element for a in self.formula.inputs if a.name == each.value), "")
        name = self.argument(each.value)
        if element == "f64":
            self.arguments[name] = f"_bits({each.value})"
            self.write(f"{name} = tl.cast({name}, tl.int64).to(tl.float64, bitcast=True)")
        else:
            self.write(f"{name} = tl.cast({name}, {TYPES[type]})")
        return Value(name, (), type)

    def _is_point(self, place: Node) -> bool:
        return place.args == self.formula.coordinates and not self.scopes[-1].checked

    def workspace(self, reduction: Reduction, indices: Dims = ()) -> tuple[Array, Dims]:
        """The array of a reduction's totals, by its name on the host, and a total's place in it."""
        positions = [self.formula.coordinates.index(x) for x in reduction.kept]
        shape = (*map(extent_of, positions), *(const(a.extent) for a in reduction.dense))
        shifted = [apply("sub", x, low_of(n)) for x, n in zip(indices, positions, strict=False)]
        array = Array(
            f"_totals{list(self.totals).index(reduction)}", self.type(reduction.node), shape
        )
        self.name(f"{self.totals[reduction]}_stored", array.name)
        return array, (*shifted, *indices[len(positions) :])

    def _read(self, each: Node, dims: Dims) -> Value:
        array, indices, other, checked = each.value, each.args, 0, self.scopes[-1].checked
        if each.op == "result":
            array, indices = self.workspace(each.value, each.args)
            other, checked = nodes.identity(each.value.fold, each).value, True
        count = len(self.formula.coordinates) * array.packed
        tests = self.unpadded(each.free)
        if array.packed and not self._is_point(place := nodes.place(indices[:count])):
            tests.append(apply("le", 0, place))
        tests += within(zip(indices[count:], array.shape, strict=True)) if checked else []
        parts = [self._pointer(array, indices, dims)]
        parts += [self._guard(tests, dims), self.literal(other, array.element)] if tests else []
        return Value(f"tl.load({', '.join(parts)})", dims, array.element)

    def _pointer(self, array: Array, indices: Dims, dims: Dims) -> str:
        address, name = self.formula.address(array, indices), self.argument(array.name)
        if address.is_const(0):
            return name
        return f"{name} + {self.text(address, dims, context=_PRODUCT)}"

    def store(
        self, array: Array, indices: Dims, dims: Dims, text: str, tests: Sequence[Node]
    ) -> None:
        tests = [*tests, *self.unpadded(dims)]
        mask = [self._guard(tests, dims)] if tests else []
        self.write(f"tl.store({', '.join([self._pointer(array, indices, dims), text, *mask])})")


def extreme(fold: str, operands: str, with_nan: bool) -> str:
    return f"tl.{fold}imum({operands}{', tl.PropagateNan.ALL' * with_nan})"
