"""Reads a kernel's types and formula. The text is parsed, and never run."""

import ast
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from snugmap.domain.spec import Spec
from snugmap.errors import BadInput
from snugmap.kernel import nodes
from snugmap.kernel.expressions import BUILT_IN, Definition, Expressions, refuse
from snugmap.kernel.formula import Formula, Output
from snugmap.kernel.nodes import ELEMENTS, REACH, Array, Node, const, node, walk
from snugmap.kernel.spec import KernelSpec

MAX_NODES, MAX_REDUCTIONS, MAX_NESTED = 2000, 16, 2**20

_SPELLINGS = {"half": "f16", "float": "f32", "double": "f64", "int": "i32", "uint8": "u8"}
_SPELLINGS |= {f"float{n}": f"f{n}" for n in (16, 32, 64)} | {f"int{n}": f"i{n}" for n in (32, 64)}


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from error
    except SyntaxError as error:
        line = f", line {error.lineno}" if place == "formula" else ""
        raise BadInput(f"{place}{line}: {error.msg}") from error
    except (RecursionError, MemoryError, ValueError) as error:
        raise BadInput(
            f"{place}: is nested too deeply, or has a NUL or too long a number"
        ) from error


def read_formula(spec: KernelSpec, geometry: Spec) -> Formula:
    """`geometry` is the spec's, resolved to a `where` or `fractal` spec."""
    return _Reader(spec, geometry).read()


class _Reader:
    def __init__(self, spec: KernelSpec, geometry: Spec) -> None:
        self.spec = spec
        coordinates = tuple(node("coordinate", (), name, REACH) for name in geometry.variables)
        sizes = {name: node("given", (), name, REACH) for name in geometry.parameters}
        if geometry.cells:
            sizes["side"] = node("given", (), "side", (1, 2**62))
        self.formula = Formula(spec.name, geometry, coordinates, sizes, [], [])
        self.expressions = Expressions(coordinates)
        self.names = self.expressions.names
        self.names |= {each.value: each for each in coordinates} | sizes
        self.names |= {name: const(value) for name, value in geometry.fixed.items()}

    def _new(self, name: str) -> str:
        if name in self.names or name in BUILT_IN:
            raise BadInput(f"the name {name} is already in use")
        return name

    def read(self) -> Formula:
        with _at("axes"):
            for name, extent in self.spec.axes.items():
                self.names[self._new(name)] = nodes.axis(name, extent)
        unwritten = {}
        for key, types in (("inputs", self.spec.inputs), ("outputs", self.spec.outputs)):
            for name, type in types.items():
                with _at(f"{key}.{name}"):
                    array = self._array(self._new(name), type)
                if key == "outputs":
                    unwritten[name] = array
                    continue
                self.formula.inputs.append(array)
                by_value = node("given", (), name, ELEMENTS[array.element])
                self.names[name] = by_value if self.formula.by_value(array) else array
        with _at("formula"):
            lines = (line.strip() for line in self.spec.formula.splitlines())
            statements = ast.parse("\n".join(lines)).body
        for statement in statements:
            with _at(f"formula, line {statement.lineno}"):
                self._statement(statement, unwritten)
        for name in unwritten:
            raise BadInput(f"outputs.{name}: the formula never gives it")
        self.formula.outputs.sort(
            key=lambda output: list(self.spec.outputs).index(output.array.name)
        )
        self._check_size()
        return self.formula

    def _array(self, name: str, type: str) -> Array:
        found = re.fullmatch(r"\s*(\w+)\s*(?:\[(.*)\])?\s*", type, re.DOTALL)
        element = found and _SPELLINGS.get(found[1].lower(), found[1].lower())
        if not found or element not in ELEMENTS:
            raise BadInput(
                f"must look like f32[n, d] or f32[packed], with one of {', '.join(ELEMENTS)}"
            )
        listed = ast.parse(f"[{found[2] or ''}]", mode="eval").body
        lengths = listed.elts if isinstance(listed, ast.List) else refuse(listed)
        packed = bool(lengths) and ast.unparse(lengths[0]) == "packed"
        shape = tuple(map(self._length, lengths[packed:]))
        if len(shape) > 6:
            raise BadInput("an array has at most 6 axes")
        if element == "f16" and not (shape or packed):
            raise BadInput("a single number cannot be f16; make it f32")
        return Array(name, element, shape, packed)

    def _length(self, tree: ast.expr) -> Node:
        length = self.expressions.number(tree)
        extents = {each: const(each.extent) for each in nodes.dense_axes(length)}
        length = nodes.substitute(length, extents)
        if not self._is_size(length):
            raise BadInput(
                f"{ast.unparse(tree)[:40]} must be an integer made of parameters and axes"
            )
        return length

    def _is_size(self, expression: Node) -> bool:
        sizes = self.formula.sizes.values()
        return all(
            each.span and each.op != "load" and (each.args or each.op == "const" or each in sizes)
            for each in walk([expression])
        )

    def _statement(self, statement: ast.stmt, unwritten: dict[str, Array]) -> None:
        if not isinstance(statement, ast.Assign) or len(statement.targets) != 1:
            refuse(statement, "each line must look like name[i, j] = ...")
        target = statement.targets[0]
        head, indices = self.expressions.indexed(target)
        variables, offsets = zip(*map(self._index, indices), strict=True) if indices else ((), ())
        if len(set(variables)) < len(variables):
            raise BadInput(f"{ast.unparse(target)} has an index twice")
        body = self.expressions.number(statement.value)
        for stray in nodes.by_name(body.free - set(variables)):
            raise BadInput(
                f"{head} varies with {stray.value}; add that to its indices, or reduce over it, "
                f"as in sum[{stray.value}](...)"
            )
        self.formula.labels.setdefault(body, self._new(head))
        self.formula.heads[head] = variables
        shifted = not all(offset.is_const(0) for offset in offsets)
        self.names[head] = Definition(variables, offsets, body)
        if head in unwritten:
            self.formula.outputs.append(self._output(unwritten.pop(head), variables, offsets, body))
        elif shifted:
            raise BadInput(f"only an output's index may have an offset, and {head} is not one")

    def _index(self, index: Node) -> tuple[Node, Node]:
        """A coordinate or an axis, and what is added to it."""
        if len(index.free) == 1:
            (variable,) = index.free
            offset = nodes.substitute(index, {variable: const(0)})
            shifts, inner = True, index
            while inner is not variable and shifts:
                side = int(variable not in inner.args[0].free)
                shifts = inner.op == "add" or (inner.op == "sub" and not side)
                shifts = shifts and not inner.args[1 - side].free
                inner = inner.args[side]
            if shifts and self._is_size(offset) and (variable.op != "axis" or index is variable):
                return variable, offset
        raise BadInput("an index on the left must be an axis, or a coordinate plus any parameters")

    def _output(
        self, array: Array, variables: tuple[Node, ...], offsets: tuple[Node, ...], body: Node
    ) -> Output:
        coordinates = self.formula.coordinates
        self.expressions.require_indices(array, len(variables))
        leading = len(coordinates) * array.packed
        if array.packed and (variables[:leading] != coordinates or set(offsets) != {const(0)}):
            names = ", ".join(each.value for each in coordinates)
            raise BadInput(f"{array.name} is packed, so its indices must start with {names}")
        for variable, length in zip(variables[leading:], array.shape, strict=True):
            if variable.op == "axis" and not length.is_const(variable.extent):
                raise BadInput(
                    f"{array.name} must have the length {variable.value} along that axis"
                )
        if ELEMENTS[array.element] and not body.span:
            raise BadInput(f"{array.name} holds integers, and is given a real number")
        return Output(array, variables, offsets, body, set(coordinates) <= set(variables))

    def _check_size(self) -> None:
        every = self.formula.nodes()
        if len(every) > MAX_NODES or len(self.formula.reductions()) > MAX_REDUCTIONS:
            raise BadInput(
                f"formula: may have {MAX_NODES:,} operations and {MAX_REDUCTIONS} reductions over "
                "the geometry, once its names are expanded"
            )
        loops = [*(each.free for each in every), *(o.variables for o in self.formula.outputs)]
        if any(math.prod(v.extent for v in each if v.op == "axis") > MAX_NESTED for each in loops):
            raise BadInput(f"formula: nested dense axes may have {MAX_NESTED:,} cells together")
