"""Reads what Python does with sequences: going over them, folding them and altering them."""

import ast
import math
from functools import partial, reduce
from itertools import product

from snugmap.check.builder import Value
from snugmap.check.python_containers import Items
from snugmap.check.python_effects import resized, stored
from snugmap.check.python_expressions import Comprehension, Expressions
from snugmap.check.python_numbers import INT
from snugmap.ir.expr import FALSE, TRUE, Expr, Op, Type

_ITERATORS = ("range", "reversed", "enumerate", "zip", "itertools.product")
_TOTAL = "for"  # no variable can have this name


class Sequences(Expressions):
    _alterable: set[str]  # the lists that the code in hand may change

    def _for(self, node: ast.For, items: Items) -> None:
        raise NotImplementedError

    def _iterated(self, node: ast.expr) -> Items:
        builder, containers = self.builder, self._containers
        zero, one = builder.const(0, INT), builder.const(1, INT)

        def nth(items: Items, position: Expr) -> Value:
            steps = builder.apply(Op.MUL, position, builder.const(items.step, INT))
            return items.at(builder.let(builder.apply(Op.ADD, items.start, steps)))

        def length(items: Items) -> Expr:
            gap = builder.apply(Op.SUB, items.start, items.stop)
            return builder.negate(builder.call("floordiv", gap, builder.const(items.step, INT)))

        if isinstance(node, ast.GeneratorExp):
            return containers.items(self._comprehension(node, "list"))
        if not isinstance(node, ast.Call) or self._built_in(node) not in _ITERATORS:
            return containers.items(builder.stored(self._value(node)))
        match self._built_in(node), node.args, {word.arg: word.value for word in node.keywords}:
            case "reversed", [inner], {}:
                start, stop, step, at = self._iterated(inner)
                if step != 1:
                    raise self._refuse("may be reversed only with a step of 1")
                last, before = (builder.let(builder.apply(Op.SUB, e, one)) for e in (stop, start))
                return Items(last, before, -1, at)
            case "range", args, {} if 1 <= len(args) <= 3:
                bounds = [builder.let(self._numbers.integer(self._number(arg))) for arg in args]
                start, stop, stride = [zero, *bounds, one] if len(args) == 1 else [*bounds, one][:3]
                if stride.op is not Op.CONST or not stride.value:
                    raise self._refuse("needs a constant step")
                return Items(start, stop, stride.value, lambda counter: counter)
            case "enumerate", [inner, *first], named:
                items = self._iterated(inner)
                base = builder.let(next(map(self._number, [*first, *named.values()]), zero))
                stop = builder.let(length(items))
                return Items(
                    zero, stop, 1, lambda n: (builder.apply(Op.ADD, n, base), nth(items, n))
                )
            case "zip", [_, *_] as args, named if not named:
                parts = list(map(self._iterated, args))
                stop = builder.let(reduce(partial(builder.apply, Op.MIN), map(length, parts)))
                return Items(zero, stop, 1, lambda n: tuple(nth(part, n) for part in parts))
            case "itertools.product", args, named if named.keys() <= {"repeat"}:
                times = self._constant(named["repeat"]) if named else 1
                axes = [containers.listed(self._iterated(arg)) for arg in args]
                axes *= containers.limited(times)
                containers.limited(math.prod(map(len, axes)))
                return containers.items(tuple(product(*axes)))
        raise self._refuse("is not supported")

    def _built_in(self, node: ast.Call) -> str:
        """The name of the function, unless it is the code's own or a method."""
        match node.func:
            case ast.Name(id=name) if name not in self._functions:
                pass
            case ast.Attribute(value=ast.Name(id=name)) if name in self._imports:
                pass
            case _:
                return ""
        return "" if name in self._keys or name in self._assignments else self._qualified(node.func)

    def _container_call(self, node: ast.Call) -> "Value | None":
        """None for any other call."""
        builder, containers = self.builder, self._containers
        match self._built_in(node), node.args:
            case "isinstance", [value, kinds]:
                return builder.cast(self._is_instance(value, kinds), INT)
            case "len", [value]:
                return containers.length(self._value(value))
            case "sum" | "tuple" | "list" as fold, [ast.ListComp() | ast.GeneratorExp() as inner]:
                return self._comprehension(inner, fold)
            case "tuple" | "list", [value]:
                return containers.listed(self._iterated(value))
            case "sum" | "min" | "max" | "any" | "all" as fold, [value]:
                items = containers.listed(self._iterated(value))
                return self._folded(fold, [builder.let(self._numbers.number(x)) for x in items])
        match node.func, node.args:
            case ast.Attribute(value=ast.Call(args=[value]) as call, attr="count"), [
                ast.Constant(value="1")
            ] if self._built_in(call) == "bin":
                return self._numbers.call("bit_count", [self._value(value)])
            case ast.Attribute(value=owner, attr="count"), [value]:
                items = containers.plain(self._value(owner))
                wanted = builder.stored(self._value(value))
                hits = [builder.cast(containers.equal(item, wanted), INT) for item in items]
                return self._folded("sum", hits)
            case ast.Attribute(value=ast.Name(id=name), attr="pop"), []:
                return self._alter(name, "pop", [])
        return None

    def _folded(self, fold: str, items: list[Expr]) -> Value:
        builder = self.builder
        if fold in ("min", "max"):
            return self._numbers.call(fold, [*items, *items[:1]])
        if fold == "sum":
            return reduce(partial(self._numbers.binary, ast.Add()), items, builder.const(0, INT))
        op, neutral = (Op.OR, FALSE) if fold == "any" else (Op.AND, TRUE)
        tests = (builder.cast(item, Type.BOOL) for item in items)
        return builder.cast(reduce(partial(builder.apply, op), tests, neutral), INT)

    def _alter(self, name: str, method: str, values: list[Value]) -> Value:
        builder, containers = self.builder, self._containers
        if name not in self._alterable or name not in self._keys:
            raise self._refuse("changes a list that it did not make, or that has another name too")
        old, result = builder.read(self._keys[name]), None
        match method, values:
            case "append", [item]:
                new = containers.pushed(old, item, front=False)
            case "insert", [Expr() as position, item] if position.is_const(0):
                new = containers.pushed(old, item, front=True)
            case "extend", [items]:
                new = self._binary(ast.Add(), old, items)
            case "assign", [position, item]:
                new = containers.assigned(old, position, item)
            case "reverse", []:
                new = containers.flipped(old)
            case "pop", []:
                new, result = containers.popped(old)
            case _:
                raise self._refuse("is not supported")
        builder.write(self._keys[name], new)
        return () if result is None else result

    def _let_grow(self, loop: ast.stmt) -> None:
        for name, method in resized(loop).items():
            slot = self.builder.slots.get(self._keys.get(name))
            if slot and slot.value is not None:
                growing = self._containers.growing(slot.value, flipped=method == "insert")
                self.builder.slots[self._keys[name]] = slot._replace(value=growing)

    def _comprehension(self, node: Comprehension, fold: str) -> Value:
        """Reads the loops that it stands for."""
        total = ast.Name(_TOTAL, ast.Load())
        inner: ast.stmt = (
            ast.AugAssign(total, ast.Add(), node.elt)
            if fold == "sum"
            else ast.Expr(ast.Call(ast.Attribute(total, "append", ast.Load()), [node.elt], []))
        )
        own = {_TOTAL: object()}
        for part in reversed(node.generators):
            for test in reversed(part.ifs):
                inner = ast.If(test, [inner], [])
            inner = ast.For(part.target, part.iter, [inner], [])
            own |= {name: object() for name in stored(part.target)}
        outer = self._keys, self._alterable
        items = self._iterated(node.generators[0].iter)  # which Python reads in the outer scope
        self._keys, self._alterable = self._keys | own, self._alterable - own.keys() | {_TOTAL}
        self.builder.write(own[_TOTAL], self.builder.const(0, INT) if fold == "sum" else ())
        assert isinstance(inner, ast.For)
        self._for(ast.fix_missing_locations(ast.copy_location(inner, node)), items)
        value = self.builder.read(own[_TOTAL])
        for key in own.values():
            self.builder.slots.pop(key, None)
        self._keys, self._alterable = outer
        return value
