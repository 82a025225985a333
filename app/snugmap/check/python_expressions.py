"""Reads Python's expressions. What names and functions stand for is the statements' affair."""

import ast
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial

from snugmap.check.builder import Builder, Value, leaves
from snugmap.check.function import MAX_OPERATIONS, Origin
from snugmap.check.python_containers import Containers
from snugmap.check.python_numbers import INT, Numbers
from snugmap.errors import BadInput
from snugmap.ir.expr import FALSE, TRUE, Expr, Op, Type

_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "=="}
_COMPARISONS |= {ast.NotEq: "!="}
_NUMPY_TYPES = ("astype", "int32", "int64", "uint32", "uint64", "float32", "float64")
_WHOLE = ("int", "numbers.Integral")

Comprehension = ast.ListComp | ast.GeneratorExp


class Expressions:
    def __init__(self, source: str) -> None:
        self.builder = Builder()
        self._numbers = Numbers(self.builder)
        self._containers = Containers(self.builder, self._numbers)
        self._lines = [line.encode() for line in source.split("\n")]
        self._functions: dict[str, ast.FunctionDef] = {}
        self._imports = {"math": "math", "np": "numpy", "numpy": "numpy"}
        self._assignments: dict[str, list[ast.stmt]] = defaultdict(list)  # at the top level
        self._keys: dict[str, object] = {}  # of the local variables

    def _global(self, name: str) -> Value:
        raise NotImplementedError

    def _inline(self, function: ast.FunctionDef, given: Mapping[str, Value]) -> Value:
        raise NotImplementedError

    def _at(self, node: ast.expr | ast.stmt | ast.arg) -> AbstractContextManager[None]:
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        text = self._lines[node.lineno - 1][node.col_offset : node.col_offset + 200]
        text = text[: end and end - node.col_offset]
        return self.builder.at(Origin.of(node.lineno, text.decode(errors="ignore")))

    def _refuse(self, cause: str) -> BadInput:
        return self.builder.origin.refuse(cause)

    def _comprehension(self, node: Comprehension, fold: str) -> Value:
        raise NotImplementedError

    def _assign(self, target: ast.expr, value: Value) -> None:
        raise NotImplementedError

    def _container_call(self, node: ast.Call) -> "Value | None":
        raise NotImplementedError

    def _constant(self, node: ast.expr) -> int:
        value = self._numbers.integer(self._number(node))
        if value.op is not Op.CONST:
            raise self._refuse("needs a constant")
        return int(value.value)

    def _test(self, node: ast.expr) -> Expr:
        builder = self.builder
        with self._at(node):
            match node:
                case ast.UnaryOp(op=ast.Not()):
                    return builder.apply(Op.NOT, self._test(node.operand))
                case ast.BoolOp():
                    return self._short_circuit(node, node.values, self._test)
                case ast.Compare(
                    left=ast.Name(id=name),
                    ops=[ast.Is() | ast.IsNot() as op],
                    comparators=[ast.Constant(value=None)],
                ) if name in self._keys:
                    slot = builder.slots.get(self._keys[name])
                    held = slot.assigned if slot else FALSE
                    return held if isinstance(op, ast.IsNot) else builder.apply(Op.NOT, held)
                case ast.Compare(
                    left=ast.Call(func=ast.Name(id="type"), args=[value]),
                    ops=[ast.Is() | ast.IsNot() | ast.Eq() | ast.NotEq() as op],
                    comparators=[kind],
                ):
                    same = self._is_instance(value, kind)
                    return same if isinstance(op, ast.Is | ast.Eq) else builder.apply(Op.NOT, same)
                case ast.Compare():
                    return self._compare(self._value(node.left), node.ops, node.comparators)
            truth = self._value(node)
            size = self._containers.length if isinstance(truth, tuple) else self._numbers.number
            return builder.cast(size(truth), Type.BOOL)

    def _is_instance(self, node: ast.expr, kinds: ast.expr) -> Expr:
        """A truth value is read as an int, so only an argument is known not to be a bool."""
        listed = kinds.elts if isinstance(kinds, ast.Tuple) else [kinds]
        names = {self._qualified(kind) for kind in listed}
        value = self._number(node)
        computed = value.op is not Op.VAR or value.value.startswith("v")
        if not names <= {*_WHOLE, "float", "bool", "numpy.integer"} or (
            "bool" in names and computed
        ):
            raise self._refuse("is not supported")
        return FALSE if names.isdisjoint(["float"] if value.type.is_float else _WHOLE) else TRUE

    def _short_circuit(
        self, node: ast.BoolOp, operands: list[ast.expr], read: Callable[[ast.expr], Expr]
    ) -> Expr:
        first = self.builder.let(read(operands[0]))
        if len(operands) == 1:
            return first
        arms = [lambda: self._short_circuit(node, operands[1:], read), lambda: first]
        yes, no = arms if isinstance(node.op, ast.And) else arms[::-1]
        with self._at(node):
            return leaves(self.builder.choose(self.builder.cast(first, Type.BOOL), yes, no))[0]

    def _compare(self, left: Value, ops: list[ast.cmpop], operands: list[ast.expr]) -> Expr:
        builder, containers = self.builder, self._containers
        if isinstance(ops[0], ast.In | ast.NotIn) and len(ops) == 1:
            found, left = FALSE, builder.stored(left)
            for item in containers.keys(builder.stored(self._collection(operands[0]))):
                found = builder.apply(Op.OR, found, containers.equal(left, item))
            return found if isinstance(ops[0], ast.In) else builder.apply(Op.NOT, found)
        if type(ops[0]) not in _COMPARISONS:
            raise self._refuse("is not supported")
        right = builder.stored(self._value(operands[0]))
        if isinstance(ops[0], ast.Eq | ast.NotEq):
            test = containers.equal(left, right)
            test = test if isinstance(ops[0], ast.Eq) else builder.apply(Op.NOT, test)
        else:
            sides = map(self._numbers.number, (left, right))
            test = builder.compare(_COMPARISONS[type(ops[0])], *sides)
        if len(ops) == 1:
            return test
        with self._at(operands[1]):
            rest = partial(self._compare, right, ops[1:], operands[1:])
            return leaves(builder.choose(test, rest, lambda: FALSE))[0]

    def _collection(self, node: ast.expr) -> Value:
        return (
            tuple(map(self._value, node.elts)) if isinstance(node, ast.Set) else self._value(node)
        )

    def _number(self, node: ast.expr) -> Expr:
        return self._numbers.number(self._value(node))

    def _value(self, node: ast.expr) -> Value:
        builder, numbers, containers = self.builder, self._numbers, self._containers
        with self._at(node):
            match node:
                case ast.Constant(value=int(whole)):
                    return builder.const(int(whole), INT)
                case ast.Constant(value=float(real)):
                    return builder.const(real, Type.F64)
                case ast.Constant(value=str(text)):
                    return containers.text(text)
                case ast.Name(id=name) if name in self._keys:
                    return builder.read(self._keys[name])
                case ast.Name(id=name):
                    return self._global(name)
                case ast.Attribute():
                    return numbers.constant(self._qualified(node))
                case ast.Tuple(elts=parts) | ast.List(elts=parts):
                    value = tuple(map(self._value, parts))
                    if len(leaves(value)) > MAX_OPERATIONS:
                        raise self._refuse(f"holds more than {MAX_OPERATIONS:,} numbers")
                    return value
                case ast.Dict(keys=keys, values=values) if None not in keys:
                    sides = (map(self._value, filter(None, side)) for side in (keys, values))
                    return containers.dictionary(list(zip(*sides, strict=True)))
                case ast.ListComp():
                    return self._comprehension(node, "list")
                case ast.NamedExpr():
                    self._assign(node.target, named := builder.stored(self._value(node.value)))
                    return named
                case ast.UnaryOp(op=ast.Not()) | ast.Compare():
                    return builder.cast(self._test(node), INT)
                case ast.UnaryOp():
                    return numbers.unary(node.op, self._number(node.operand))
                case ast.BoolOp():
                    return self._short_circuit(node, node.values, self._number)
                case ast.BinOp():
                    return self._binary(node.op, self._value(node.left), self._value(node.right))
                case ast.IfExp():
                    arms = (partial(self._value, arm) for arm in (node.body, node.orelse))
                    return builder.choose(self._test(node.test), *arms)
                case ast.Subscript(slice=ast.Slice(lower=lower, upper=upper, step=step)):
                    owner = self._value(node.value)
                    cut = slice(*(self._constant(e) if e else None for e in (lower, upper, step)))
                    if cut == slice(None, None, -1):
                        return containers.flipped(owner)
                    if cut.step != 0:
                        return containers.plain(owner)[cut]
                case ast.Subscript():
                    owner = builder.stored(self._value(node.value))
                    return containers.item(owner, self._value(node.slice))
                case ast.Call():
                    return self._call(node)
            raise self._refuse("is not supported")

    def _binary(self, op: ast.operator, left: Value, right: Value) -> Value:
        containers = self._containers
        match op, left, right:
            case ast.Add(), tuple(), tuple():
                containers.limited(len(leaves((left, right))))
                return containers.plain(left) + containers.plain(right)
            case (ast.Mult(), tuple() as items, Expr(op=Op.CONST, type=Type.WIDE) as times) | (
                ast.Mult(),
                Expr(op=Op.CONST, type=Type.WIDE) as times,
                tuple() as items,
            ):
                containers.limited(max(1, len(leaves(items))) * times.value)
                return containers.plain(self.builder.stored(items)) * max(0, int(times.value))
        return self._numbers.binary(op, *map(self._numbers.number, (left, right)))

    def _qualified(self, node: ast.expr) -> str:
        match node:
            case ast.Name(id=name) if name not in self._keys and name not in self._assignments:
                return self._imports.get(name, name)
            case ast.Attribute(value=ast.Name(id=name), attr=member) if name not in self._keys:
                return f"{self._imports.get(name, name)}.{member}"
        raise self._refuse("is not supported")

    def _call(self, node: ast.Call) -> Value:
        if getattr(node.func, "attr", "") in _NUMPY_TYPES:
            raise self._refuse("uses NumPy's own types; write int() or float(), or the map in C")
        if not node.keywords and (value := self._container_call(node)) is not None:
            return value
        values = list(map(self._value, node.args))
        match node.func:
            case ast.Name(id=name) if name in self._functions:
                names = [argument.arg for argument in arguments(self._functions[name])]
                given = dict(zip([*names, ""], values, strict=False))
                given |= {word.arg or "": self._value(word.value) for word in node.keywords}
                return self._inline(self._functions[name], given)
            case ast.Attribute(attr="bit_length" | "bit_count" as name, value=owner):
                values.insert(0, self._value(owner))
            case _:
                name = self._qualified(node.func)
        if node.keywords:
            raise self._refuse("is not supported with named arguments")
        return self._numbers.call(name, values)


def arguments(function: ast.FunctionDef) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def defaults_of(function: ast.FunctionDef) -> dict[str, ast.expr]:
    given = function.args
    positional = zip(reversed(given.posonlyargs + given.args), given.defaults[::-1], strict=False)
    named = zip(given.kwonlyargs, given.kw_defaults, strict=True)
    return {argument.arg: value for argument, value in (*positional, *named) if value}
