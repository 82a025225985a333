"""Takes kernels apart into operators that a shard can run on its own blocks of the arrays.

A sweep leaves partial totals, which are combined between operators. Each operator is again a
kernel's spec, over the geometry cut to a box, so it is scheduled and verified like any other.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from snugmap.domain.names import usable_name
from snugmap.errors import BadInput
from snugmap.kernel import nodes
from snugmap.kernel.expressions import BUILT_IN
from snugmap.kernel.formula import Formula, Output, written
from snugmap.kernel.nodes import Node, Reduction, const, substitute, walk
from snugmap.kernel.passes import Sweep, plan_passes
from snugmap.split.routes import Box

BYTES = {"u8": 1, "f16": 2, "f32": 4, "i32": 4, "f64": 8, "i64": 8}

Dims = tuple[tuple[int, int], ...]  # see routes.box_of

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "over": "/", "div": "//", "mod": "%", "pow": "**"}
_SYMBOLS |= {"lt": "<", "le": "<=", "eq": "==", "and": "and", "or": "or"}
_LONGEST = 200  # characters; a longer expression gets a line of its own


@dataclass(frozen=True)
class Buffer:
    """A whole array. Totals have no shape, and are indexed by the coordinates themselves."""

    name: str
    element: str
    shape: tuple[int, ...] | None
    packed: bool = False  # then `shape` is what follows the rank
    fold: str = "sum"  # of the parts that shards leave
    by_value: bool = False


class Use(NamedTuple):
    array: str
    dims: Dims


@dataclass
class Operator:
    """With `rows`, it runs over that box of an output's coordinates, and not over the points."""

    reads: list[Use]
    writes: list[Use]
    operations: int  # for each point or row
    rows: Box | None = None
    uncut: int | None = None  # the coordinate along which its totals are repaired as they run
    spec: dict[str, Any] = field(default_factory=dict)


def operators_of(
    formula: Formula, size: Mapping[str, int], buffers: dict[str, Buffer], prefix: str
) -> list[Operator]:
    """Adds the arrays that they use to `buffers`."""
    passes = plan_passes(formula, len(formula.coordinates) == 2, 1)
    maker = _Maker(passes.formula, size, buffers, prefix)
    found = [maker.sweep(each) for each in passes.sweeps]
    found += map(maker.finish, passes.finishes)
    for number, each in enumerate(found, 1):
        each.spec["name"] = f"{formula.name[:44]}_{number}"
    return found


class _Maker:
    def __init__(
        self, formula: Formula, size: Mapping[str, int], buffers: dict[str, Buffer], prefix: str
    ) -> None:
        self.formula, self.size, self.buffers = formula, size, buffers
        self.values = {formula.sizes[name]: const(value) for name, value in size.items()}
        self.names = formula.reduction_names()
        self.totals: dict[Reduction, str] = {}
        for each, name in self.names.items():
            while f"{prefix}.{name}" in self.totals.values():  # names may repeat
                name += "_"
            self.totals[each] = f"{prefix}.{name}"
        for each, name in self.totals.items():
            element = (
                formula.real if not each.node.span else "i32" if each.node.is_narrow else "i64"
            )
            buffers[name] = Buffer(name, element, None, fold=each.fold)
        for array in formula.arrays:
            shape = tuple(max(0, self.known(length).value) for length in array.shape)
            own = Buffer(
                array.name, array.element, shape, array.packed, by_value=formula.by_value(array)
            )
            earlier = buffers.setdefault(array.name, own)
            if array not in formula.inputs and earlier is not own:
                raise BadInput(f"{formula.name} writes {array.name}, which an earlier kernel has")
            if (earlier.element, earlier.shape, earlier.packed) != (own.element, shape, own.packed):
                raise BadInput(f"{formula.name} gives {array.name} another type than before")

    def known(self, expression: Node) -> Node:
        return substitute(expression, self.values)

    def sweep(self, sweep: Sweep) -> Operator:
        coordinates = self.formula.coordinates
        writer = _Writer(self, coordinates, sweep.reductions, sweep.roots())
        for each in sweep.reductions:
            writer.define(each)
            writer.write(each.node, each.node)
        for output in sweep.stores:
            writer.write(_cell(output), output.body)
        geometry = self.formula.geometry.document()
        geometry["fix"] = geometry.get("fix", {}) | dict(self.size)
        uncut = 1 - (sweep.owned or 0) if sweep.repairs else None
        return writer.operator(geometry, None, uncut)

    def finish(self, output: Output) -> Operator:
        shape, cell = self.buffers[output.array.name].shape or (), _cell(output)
        own = [n for n, each in enumerate(output.variables) if each.op == "coordinate"]
        firsts = [-self.known(output.offsets[n]).value for n in own]
        rows = [(first, first + shape[n]) for first, n in zip(firsts, own, strict=True)]
        coordinates = tuple(output.variables[n] for n in own) or self.formula.coordinates[:1]
        writer = _Writer(self, coordinates, [], [output.body], on_points=False)
        writer.write(cell, output.body)
        geometry = {"vars": [x.value for x in coordinates], "params": []}
        return writer.operator(geometry, rows or [(0, 1)], None)


def _cell(output: Output) -> Node:
    return nodes.node("load", output.indices, output.array, None)


def bounded(geometry: dict[str, Any], names: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """With a first value and a number of values for each coordinate, as parameters."""
    cuts = [
        f"{first} <= {x} < {first} + {span}"
        for x, (first, span) in zip(geometry["vars"], names, strict=True)
    ]
    where = " and ".join([*([f"({geometry['where']})"] if "where" in geometry else []), *cuts])
    parameters = [*geometry["params"], *(name for pair in names for name in pair)]
    return {key: value for key, value in geometry.items() if key != "name"} | {
        "params": parameters,
        "where": where,
    }


class _Writer:
    """Writes one operator's formula. Its arrays are the shard's own copies."""

    def __init__(
        self,
        maker: _Maker,
        coordinates: tuple[Node, ...],
        own: Sequence[Reduction],
        roots: Sequence[Node],
        on_points: bool = True,
    ) -> None:
        self.maker, self.coordinates, self.own, self.on_points = maker, coordinates, own, on_points
        geometry = maker.formula.geometry
        self.taken = {*geometry.variables, *geometry.parameters, *geometry.fixed}
        self.bounds = [
            (self.fresh(f"{x.value}_first"), self.fresh(f"{x.value}_span")) for x in coordinates
        ]
        self.axis_name, self.text = cache(self._axis_name), cache(self._text)
        self.axes: dict[str, int] = {}
        self.lines: list[str] = []
        self.defined: dict[Reduction, str] = {}
        self.inputs: dict[Use, tuple[str, str]] = {}  # with its name and its type
        self.outputs: dict[Use, tuple[str, str]] = {}
        every = walk(roots)
        self.shared = {
            n for n, uses in Counter(a for each in every for a in each.args).items() if uses > 1
        }
        self.operations = (
            sum(nodes.width(nodes.dense_axes(each)) for each in every if each.args) + 1
        )

    def fresh(self, wish: str) -> str:
        name = usable_name(wish, "snugmap")[:50]
        while name in self.taken or name in BUILT_IN:
            name += "_"
        self.taken.add(name)
        return name

    def _axis_name(self, axis: Node) -> str:
        self.axes[name := self.fresh(axis.value)] = axis.extent
        return name

    def _indexed(self, name: str, indices: Sequence[str]) -> str:
        return f"{name}[{', '.join(indices)}]" if indices else name

    def _refuse(self, read: Node, why: str) -> BadInput:
        formula = self.maker.formula
        return BadInput(
            f"{formula.name}: {written(read, formula, self.maker.names)[:60]} "
            f"cannot be split, since {why}"
        )

    def _use(self, read: Node) -> tuple[Use, list[str], list[str]]:
        """With its indices in the shard's copy, and that copy's lengths."""
        maker, args = self.maker, list(read.args)
        name = maker.totals[read.value] if read.op == "result" else read.value.name
        buffer, indices, lengths = maker.buffers[name], [], []
        whole = (
            buffer.shape if read.op == "load" else [each.extent for each in read.value.node.args]
        )
        if buffer.packed:
            if not self.on_points or tuple(args[: len(self.coordinates)]) != self.coordinates:
                raise self._refuse(read, "a packed array is read only at the point itself")
            indices, lengths = [x.value for x in self.coordinates], ["packed"]
            args = args[len(indices) :]
        dims: list[tuple[int, int]] = []
        for index, length in zip(map(maker.known, args), whole or (), strict=True):
            moving = [n for n, x in enumerate(self.coordinates) if x in index.free]
            if not moving:
                if read.op == "result" and len(dims) < len(read.value.kept):
                    raise self._refuse(read, "it takes one row of the totals")
                dims.append((-1, length))
                indices.append(self.text(index))
                lengths.append(str(length))
                continue
            x, (first, span) = self.coordinates[moving[0]], self.bounds[moving[0]]
            linear = all(each.op in ("add", "sub", "const", "coordinate") for each in walk([index]))
            at = [substitute(index, {x: const(n)}) for n in (0, 1)]
            if not linear or len(index.free) > 1 or at[1].value - at[0].value != 1 or buffer.packed:
                raise self._refuse(
                    read, "an index is a coordinate plus a constant, or has no coordinate"
                )
            dims.append((moving[0], at[0].value))
            indices.append(f"{x.value} - {first}")
            lengths.append(span)
        return Use(name, tuple(dims) or ((-1, 1),) * (not buffer.packed)), indices, lengths

    def _read(self, use: Use, indices: list[str], lengths: list[str]) -> str:
        buffer = self.maker.buffers[use.array]
        if not lengths and not buffer.by_value:  # it stays on the device
            indices, lengths = ["0"], ["1"]
        if use not in self.inputs:
            self.inputs[use] = (
                self.fresh(use.array.rpartition(".")[2]),
                self._indexed(buffer.element, lengths),
            )
        return self._indexed(self.inputs[use][0], indices)

    def _text(self, each: Node) -> str:
        op, maker = each.op, self.maker
        if op == "result" and each.value in self.own:
            return self.defined[each.value]
        if op in ("load", "result"):
            return self._read(*self._use(each))
        if op == "given" and each not in maker.values:
            return self._read(Use(each.value, ((-1, 1),)), [], [])
        if op == "place":
            raise self._refuse(each, "a shard knows only its own points")
        if not each.args:
            value = maker.values.get(each, each).value
            return (
                self.axis_name(each)
                if op == "axis"
                else value
                if op == "coordinate"
                else f"({value!r})"
            )
        args = list(map(self.text, each.args))
        if op in _SYMBOLS:
            text = f"({args[0]} {_SYMBOLS[op]} {args[1]})"
        elif op == "fold":
            text = f"{each.value[0]}[{self.axis_name(each.value[1])}]({args[0]})"
        else:
            forms = {"select": "({1} if {0} else {2})", "not": "(not {0})", "real": "(1.0 * {0})"}
            text = forms[op].format(*args) if op in forms else f"{op}({', '.join(args)})"
        is_long = len(text) > _LONGEST or (each in self.shared and len(text) > _LONGEST // 10)
        return self._named("t", nodes.by_name(each.free), text) if is_long else text

    def _named(self, wish: str, variables: Sequence[Node], text: str) -> str:
        head = self._indexed(
            self.fresh(f"{wish}{len(self.lines)}"), list(map(self.text, variables))
        )
        self.lines.append(f"{head} = {text}")
        return head

    def define(self, reduction: Reduction) -> None:
        over = ", ".join(x.value for x in self.coordinates if x not in reduction.kept)
        text = f"{reduction.fold}[{over}]({self.text(reduction.body)})"
        self.defined[reduction] = self._named("total", reduction.node.args, text)

    def write(self, cell: Node, body: Node) -> None:
        value = self.text(body)
        use, indices, lengths = self._use(cell)
        name = self.fresh(use.array.rpartition(".")[2])
        self.outputs[use] = name, self._indexed(self.maker.buffers[use.array].element, lengths)
        self.lines.append(f"{self._indexed(name, indices)} = {value}")

    def operator(self, geometry: dict[str, Any], rows: Box | None, uncut: int | None) -> Operator:
        elements = {self.maker.buffers[use.array].element for use in (*self.inputs, *self.outputs)}
        if self.maker.formula.real == "f64" and "f64" not in elements:
            # An input that nothing reads makes it compute as the whole kernel would.
            self.maker.buffers["0.wide"] = Buffer("0.wide", "f64", None, by_value=True)
            self._read(Use("0.wide", ((-1, 1),)), [], [])
        spec = {
            "geometry": bounded(geometry, self.bounds),
            "axes": self.axes,
            "inputs": dict(self.inputs.values()),
            "outputs": dict(self.outputs.values()),
            "formula": "\n".join(self.lines),
        }
        return Operator(list(self.inputs), list(self.outputs), self.operations, rows, uncut, spec)
