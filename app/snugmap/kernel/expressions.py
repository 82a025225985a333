"""Turns the syntax of one expression into nodes, or refuses it by naming the construct."""

import ast
import math
from typing import NamedTuple, NoReturn

from snugmap.errors import BadInput
from snugmap.kernel import nodes
from snugmap.kernel.nodes import ELEMENTS, FOLDS, FUNCTIONS, Array, Node, apply, const, walk

MAX_DEPTH, MAX_MADE = 100, 20_000
BUILT_IN = {*FUNCTIONS, *FOLDS, "abs", "inside", "packed", "inf", "pi"}

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "over",
    ast.FloorDiv: "div",
    ast.Mod: "mod",
}
_CONSTANTS = {"inf": math.inf, "pi": math.pi}
_DERIVED = ("mean", "argmax", "argmin")
_LARGEST_PRODUCT = 16  # a power up to this is multiplied out
_ADVICE: dict[type[ast.AST], str] = {
    ast.MatMult: "write a product as sum[k](A[i, k] * B[k, j])",
    ast.BitXor: "a power is written **",
    ast.BitAnd: "write `and`",
    ast.BitOr: "write `or`",
    ast.GeneratorExp: "write a reduction as sum[j](...)",
    ast.ListComp: "write a reduction as sum[j](...)",
    ast.Attribute: "functions have no prefix",
    ast.Slice: "index with an axis instead",
}


class Definition(NamedTuple):
    variables: tuple[Node, ...]
    offsets: tuple[Node, ...]
    body: Node


def refuse(tree: ast.AST, advice: str = "") -> NoReturn:
    kinds = (type(inner) for inner in ast.walk(tree))
    advice = next((_ADVICE[kind] for kind in kinds if kind in _ADVICE), advice)
    construct = ast.unparse(tree).partition("\n")[0][:60]
    raise BadInput(f"`{construct}` is not supported{advice and '; '}{advice}")


class Expressions:
    def __init__(self, coordinates: tuple[Node, ...]) -> None:
        self.coordinates = coordinates
        self.names: dict[str, Node | Array | Definition] = {}
        self._made = 0

    def number(self, tree: ast.expr) -> Node:
        found = self._number(tree)
        if found.depth > MAX_DEPTH:
            raise BadInput(f"operations may be nested {MAX_DEPTH} deep, once names are expanded")
        if found.op == "const" and found.span and abs(found.value) >= 2**63:
            refuse(tree, "integers have 64 bits")
        return found

    def _number(self, tree: ast.expr) -> Node:
        match tree:
            case ast.Constant(value=bool() | int() as whole):
                return const(int(whole))
            case ast.Constant(value=float() as number):
                return const(number)
            case ast.Name(id=name) if name in _CONSTANTS and name not in self.names:
                return const(_CONSTANTS[name])
            case ast.Name() | ast.Subscript():
                return self._named(*self.indexed(tree))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.number(tree.operand)
            case ast.UnaryOp(op=ast.USub()):
                operand = self.number(tree.operand)
                return const(-operand.value) if operand.op == "const" else apply("mul", -1, operand)
            case ast.UnaryOp(op=ast.Not()):
                return apply("not", self._truth(tree.operand))
            case ast.BinOp(op=ast.Pow()):
                return _power(self.number(tree.left), self.number(tree.right))
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                name, left, right = _OPERATORS[type(op)], *map(self.number, (tree.left, tree.right))
                whole_divisor = right.op == "const" and right.span and right.value > 0
                if name in ("div", "mod") and not (left.span and whole_divisor):
                    refuse(tree, "// and % take an integer and a constant above 0")
                return apply(name, left, right)
            case ast.BoolOp(op=op):
                word = "and" if isinstance(op, ast.And) else "or"
                return nodes.combined(word, map(self._truth, tree.values))
            case ast.Compare():
                sides = list(map(self.number, [tree.left, *tree.comparators]))
                pairs = zip(tree.ops, sides, sides[1:], strict=False)
                return nodes.combined("and", (_compared(tree, *pair) for pair in pairs))
            case ast.IfExp():
                arms = map(self.number, (tree.body, tree.orelse))
                return apply("select", self._truth(tree.test), *arms)
            case ast.Call(
                func=ast.Subscript(value=ast.Name(id=fold)) as head, args=[body], keywords=[]
            ) if fold in (*FOLDS, *_DERIVED):
                return self._folded(fold, self.indexed(head)[1], self.number(body))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._called(tree, name)
        refuse(
            tree,
            "the reductions are sum, max, min, mean, argmax and argmin"
            * isinstance(tree, ast.Call),
        )

    def _truth(self, tree: ast.expr) -> Node:
        found = self.number(tree)
        return found if found.op in nodes.TESTS else apply("not", apply("eq", found, 0))

    def indexed(self, tree: ast.expr) -> tuple[str, tuple[Node, ...]]:
        match tree:
            case ast.Name(id=name):
                return name, ()
            case ast.Subscript(value=ast.Name(id=name), slice=inner):
                parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                return name, tuple(map(self._index, parts))
        refuse(tree, "write all indices in one pair of brackets")

    def _index(self, tree: ast.expr) -> Node:
        index = self.number(tree)
        if not index.span or any(each.op in ("load", "result", "fold") for each in walk([index])):
            refuse(tree, "an index is an integer made of coordinates, axes and parameters")
        return index

    def require_indices(self, array: Array, given: int) -> None:
        _count(array.name, len(array.shape) + len(self.coordinates) * array.packed, given)

    def _named(self, name: str, indices: tuple[Node, ...]) -> Node:
        match self.names.get(name):
            case Node() as plain:
                _count(name, 0, len(indices))
                return plain
            case Array() as array:
                self.require_indices(array, len(indices))
                return nodes.node("load", indices, array, ELEMENTS[array.element])
            case Definition(variables, offsets, body):
                _count(name, len(variables), len(indices))
                values = (apply("sub", *pair) for pair in zip(indices, offsets, strict=True))
                found = nodes.substitute(body, dict(zip(variables, values, strict=True)))
                self._made += len(walk([found]))
                if self._made > MAX_MADE:
                    raise BadInput(f"its names expand to more than {MAX_MADE:,} operations")
                return found
        raise BadInput(
            f"{name[:40]} is not an input, an axis, the geometry's, or from an earlier line"
        )

    def _called(self, tree: ast.Call, name: str) -> Node:
        match name, tree.args:
            case "where", [test, yes, no]:
                return self.number(ast.IfExp(test, yes, no))
            case "pow", [base, exponent]:
                return _power(self.number(base), self.number(exponent))
            case "round", [operand]:
                return apply("floor", apply("add", self.number(operand), 0.5))
        if name in ("sum", *_DERIVED) or (name in FOLDS and len(tree.args) < 2):
            refuse(tree, f"name what it runs over, as in {name}[j](...)")
        if name not in BUILT_IN - {"packed", *_CONSTANTS}:
            others = "abs, min, max, pow, round, where, inside"
            refuse(tree, f"the functions are {others}, {', '.join(FUNCTIONS)}")
        if name == "inside":
            _count(name, len(self.coordinates), len(tree.args))
            return apply("le", 0, nodes.place(map(self._index, tree.args)))
        args = list(map(self.number, tree.args))
        if name in FOLDS:
            return nodes.combined(name, args)
        _count(name, 1, len(args))
        return apply(name, *args)

    def _folded(self, fold: str, over: tuple[Node, ...], body: Node) -> Node:
        if len(set(over)) < len(over) or any(v.op not in ("coordinate", "axis") for v in over):
            raise BadInput(f"{fold}[...] takes coordinates and axes, each once")
        if fold == "mean":
            return apply("over", *(self._folded("sum", over, each) for each in (body, const(1))))
        if fold in _DERIVED:
            _count(fold, 1, len(over))
            attains = apply("eq", body, self._folded(fold.removeprefix("arg"), over, body))
            return self._folded("min", over, apply("select", attains, over[0], 2**31 - 1))
        for variable in reversed(over):
            body = nodes.fold_axis(fold, variable, body) if variable.op == "axis" else body
        kept = tuple(each for each in self.coordinates if each not in over)
        return body if kept == self.coordinates else nodes.fold_points(fold, kept, body)


def _count(name: str, wanted: int, given: int) -> None:
    if wanted != given:
        raise BadInput(f"{name} takes {wanted} in its brackets, and is given {given}")


def _compared(tree: ast.Compare, op: ast.cmpop, left: Node, right: Node) -> Node:
    match op:
        case ast.Lt() | ast.LtE():
            return apply("lt" if isinstance(op, ast.Lt) else "le", left, right)
        case ast.Gt() | ast.GtE():
            return apply("lt" if isinstance(op, ast.Gt) else "le", right, left)
        case ast.Eq():
            return apply("eq", left, right)
        case ast.NotEq():
            return apply("not", apply("eq", left, right))
    refuse(tree)


def _power(base: Node, exponent: Node) -> Node:
    if exponent.op != "const" or abs(exponent.value) > _LARGEST_PRODUCT or exponent.value % 0.5:
        return apply("pow", base, exponent)
    if exponent.value % 1:
        root = apply("sqrt" if exponent.value > 0 else "rsqrt", base)
        return _power(root, const(int(abs(2 * exponent.value))))
    count, base = int(abs(exponent.value)), base if exponent.span else nodes.real(base)
    if exponent.value < 0:
        return apply("over", 1, _power(base, const(count)))
    if count < 2:
        return base if count else const(1)
    half = _power(base, const(count // 2))
    return apply("mul", apply("mul", half, half), base if count % 2 else 1)
