"""A formula that has been read: its arrays and what each output is, with no schedule."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from snugmap.domain.spec import Spec
from snugmap.kernel.nodes import Array, Node, Reduction, apply, by_name, const, place, walk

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
    heads: dict[str, tuple[Node, ...]] = field(default_factory=dict)  # and the indices of each

    @cached_property
    def arrays(self) -> list[Array]:
        return [*self.inputs, *(output.array for output in self.outputs)]

    @cached_property
    def real(self) -> str:
        """The type in which reals are computed."""
        return "f64" if any(array.element == "f64" for array in self.arrays) else "f32"

    @cached_property
    def ties(self) -> frozenset[Node]:
        """All that an extreme, and what is compared with it, are made of. It must round alike."""

        def is_extreme(each: Node) -> bool:
            fold = each.value.fold if each.op == "result" else each.op == "fold" and each.value[0]
            return fold in ("max", "min") and not each.span

        tests = (each for each in self.nodes() if each.op in ("lt", "le", "eq"))
        return frozenset(walk((t for t in tests if any(map(is_extreme, t.args))), True))

    def as_written(self, name: str, variables: Iterable[Node]) -> list[Node]:
        """In the order that the user gave them, after that name or else anywhere."""
        given = [*self.heads.get(name, ()), *chain(*self.heads.values()), *self.coordinates]
        return sorted(
            by_name(variables), key=lambda v: given.index(v) if v in given else len(given)
        )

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
    expression: Node, formula: Formula, names: Mapping[Reduction, str], as_name: bool = False
) -> str:
    """As a formula would say it. Whatever else the user has named appears by that name."""

    def listed(name: str, args: tuple[Node, ...], brackets: str = "[]") -> str:
        inner = ", ".join(text(arg, 0) for arg in args)
        return f"{name}{brackets[0]}{inner}{brackets[1]}" if args else name

    def power(each: Node) -> tuple[Node, int]:
        if each.op == "mul" and each.args[0] is each.args[1]:
            base, count = (
                (each.args[0], 1) if each.args[0] in formula.labels else power(each.args[0])
            )
            return base, 2 * count
        if each.op == "mul" and each.args[0] not in formula.labels:
            base, count = power(each.args[0])
            if base is each.args[1] and count > 1:
                return base, count + 1
        return each, 1

    def operation(each: Node) -> tuple[str, int] | None:
        """With how tightly it binds."""
        op, args, (base, count) = each.op, each.args, power(each)
        if count > 1:
            return f"{text(base, 9)} ** {count}", 8
        if op == "pow":
            return f"{text(args[0], 9)} ** {text(args[1], 8)}", 8
        if op == "const" and each.value < 0:
            return str(each.value), 7
        if op == "mul" and args[0].is_const(-1):
            return f"-{text(args[1], 8)}", 7
        if op == "le" and args[1].op == "place":
            return listed("inside", args[1].args, "()"), 9
        if op == "not" and args[0].op == "eq":
            return " != ".join(text(arg, 5) for arg in args[0].args), 4
        if op == "not":
            return f"not {text(args[0], 4)}", 3
        if op == "select":
            return f"{text(args[1], 1)} if {text(args[0], 1)} else {text(args[2], 0)}", 0
        if op not in _INFIX:
            return None
        symbol, binding = _INFIX[op]
        if binding == 4 and args[0].op == "const":
            args, symbol = args[::-1], symbol.replace("<", ">")
        left = text(args[0], binding + (binding == 4))
        return f"{left} {symbol} {text(args[1], binding + 1)}", binding

    def text(each: Node, context: int) -> str:
        op, args = each.op, each.args
        if op == "result":
            name = names.get(each.value) or formula.labels.get(each.value.node, each.value.fold)
            given = dict(zip(each.value.node.args, args, strict=True))
            return listed(name, tuple(given[v] for v in formula.as_written(name, given)))
        if (as_name or each is not expression) and each in formula.labels and args and op != "load":
            name = formula.labels[each]
            return listed(name, tuple(formula.as_written(name, each.free)))
        if found := operation(each):
            return f"({found[0]})" if found[1] < context else found[0]
        if op == "fold":
            return f"{each.value[0]}[{each.value[1].value}]({text(args[0], 0)})"
        if op == "real":
            return text(args[0], context)
        if op == "load":
            return listed(each.value.name, args)
        return listed(op, args, "()") if args else str(each.value)

    return text(expression, 0)
