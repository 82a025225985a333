"""A formula that has been read: its arrays and what each output is, with no schedule."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from snugmap.domain.spec import Spec
from snugmap.kernel.nodes import Array, Node, Reduction, apply, const, place, walk

_INFIX = {
    "or": ("or", 1),
    "and": ("and", 2),
    "lt": ("<", 4),
    "le": ("<=", 4),
    "eq": ("==", 4),
    "add": ("+", 5),
    "sub": ("-", 5),
    "mul": ("*", 6),
    "over": ("/", 6),
    "div": ("//", 6),
    "mod": ("%", 6),
}


@dataclass(frozen=True)
class Output:
    """Cell `variables` + `offsets` is `body`: at every point, or else in the array's whole box."""

    array: Array
    variables: tuple[Node, ...]
    offsets: tuple[Node, ...]
    body: Node
    at_points: bool

    @property
    def indices(self) -> tuple[Node, ...]:
        return tuple(apply("add", *pair) for pair in zip(self.variables, self.offsets, strict=True))


@dataclass
class Formula:
    name: str
    geometry: Spec  # a plain one
    coordinates: tuple[Node, ...]
    sizes: dict[str, Node]  # the parameters, and a fractal's `side`
    inputs: list[Array]  # one with no shape is passed by value
    outputs: list[Output]
    labels: dict[Node, str] = field(default_factory=dict)  # the names that the user gave

    @cached_property
    def arrays(self) -> list[Array]:
        return [*self.inputs, *(output.array for output in self.outputs)]

    @cached_property
    def real(self) -> str:
        """The type in which reals are computed."""
        return "f64" if any(array.element == "f64" for array in self.arrays) else "f32"

    def by_value(self, array: Array) -> bool:
        return array in self.inputs and not array.shape and not array.packed

    def nodes(self) -> list[Node]:
        return walk((output.body for output in self.outputs), into_results=True)

    def reductions(self) -> list[Reduction]:
        """Each after those that it reads."""
        return list(dict.fromkeys(each.value for each in self.nodes() if each.op == "result"))

    def reduction_names(self) -> dict[Reduction, str]:
        names: dict[Reduction, str] = {}
        for number, each in enumerate(self.reductions(), 1):
            names[each] = self.labels.get(each.node) or f"{each.fold}{number}"
        return names

    def address(self, array: Array, indices: tuple[Node, ...]) -> Node:
        """In elements. For a packed array it means something only if the point has a place."""
        count = len(self.coordinates) * array.packed
        offset = place(indices[:count]) if array.packed else const(0)
        for index, length in zip(indices[count:], array.shape, strict=True):
            offset = (
                index if offset.is_const(0) else apply("add", apply("mul", offset, length), index)
            )
        return offset


def written(
    expression: Node, formula: Formula, names: Mapping[Reduction, str], by_name: bool = False
) -> str:
    """As a formula would say it. Whatever else the user has named appears by that name."""

    def listed(name: str, args: tuple[Node, ...], brackets: str = "[]") -> str:
        inner = ", ".join(text(arg, 0) for arg in args)
        return f"{name}{brackets[0]}{inner}{brackets[1]}" if args else name

    def text(each: Node, context: int) -> str:
        op, args = each.op, each.args
        if op == "result":
            return listed(names.get(each.value) or formula.labels.get(each.value.node, "it"), args)
        if (by_name or each is not expression) and each in formula.labels and args and op != "load":
            order = {variable: n for n, variable in enumerate(formula.coordinates)}
            free = sorted(each.free, key=lambda v: (order.get(v, len(order)), v.value))
            return listed(formula.labels[each], tuple(free))
        if op in _INFIX:
            symbol, binding = _INFIX[op]
            whole = f"{text(args[0], binding)} {symbol} {text(args[1], binding + 1)}"
            return f"({whole})" if binding < context else whole
        if op == "select":
            return f"({text(args[1], 1)} if {text(args[0], 1)} else {text(args[2], 0)})"
        if op == "fold":
            return f"{each.value[0]}[{each.value[1].value}]({text(args[0], 0)})"
        if op == "real":
            return text(args[0], context)
        if op == "load":
            return listed(each.value.name, args)
        return listed(op, args, "()") if args else str(each.value)

    return text(expression, 0)
