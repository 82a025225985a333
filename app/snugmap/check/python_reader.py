"""Reads a Python function into the IR, with its floats. It is never executed."""

import ast
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from snugmap.check.builder import Label, Value, leaves
from snugmap.check.function import MAX_TABLE, Function
from snugmap.check.python_containers import Items
from snugmap.check.python_effects import (
    GROWING,
    changed,
    shared,
    side_effects,
    stored,
    unshared_lists,
)
from snugmap.check.python_expressions import arguments, defaults_of
from snugmap.check.python_numbers import INT, STARRED
from snugmap.check.python_sequences import Sequences
from snugmap.check.signature import Signature
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput
from snugmap.ir.expr import FALSE, TRUE, Expr, Op
from snugmap.ir.program import Body

_HARMLESS_DECORATORS = ("cache", "lru_cache")
_FEW, _UNROLLED = 8, 3_000  # rounds, and nodes of syntax in all of them
_RESULT = "return"  # no variable can have this name


def read_python(source: str, spec: Spec) -> Function:
    return PythonReader(source, parse(source)).function(Signature(spec))


def parse(source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        raise BadInput(f"line {error.lineno or 1}: {error.msg}") from error
    except MemoryError as error:  # how the parser says that its stack is full
        raise RecursionError from error


def _as_definition(statement: ast.stmt) -> ast.stmt:
    """A lambda that is given a name is a function like any other."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda(args=args, body=value)):
            body: list[ast.stmt] = [ast.copy_location(ast.Return(value), value)]
            definition = ast.FunctionDef(name=name, args=args, body=body, decorator_list=[])
            return ast.copy_location(definition, statement)
    return statement


def _returns(function: ast.FunctionDef) -> bool:
    return any(isinstance(n, ast.Return) and not _is_none(n.value) for n in ast.walk(function))


def _is_none(node: ast.expr | None) -> bool:
    return node is None or (isinstance(node, ast.Constant) and node.value is None)


class PythonReader(Sequences):
    """Of the module's own statements, only those that give a name that `map` uses are read.

    A variable that holds None has no value.
    """

    def __init__(self, source: str, module: ast.Module) -> None:
        super().__init__(source)
        self._unrolling = 1  # how many times the code in hand is read, by the loops around it
        for node in ast.walk(module):
            if isinstance(node, ast.Module | ast.FunctionDef):
                node.body = list(map(_as_definition, node.body))
        self._lists: dict[ast.FunctionDef, set[str]] = {}
        self._alterable = set()
        self._locals: dict[ast.FunctionDef, set[str]] = {}
        self._closures: dict[ast.FunctionDef, dict[str, object]] = {}
        self._calling: list[ast.AST] = []
        self._labels: dict[type[ast.stmt], Label] = {}
        self._rebound: set[str] = set()  # by the module's own statements
        lists = {
            name
            for statement in module.body
            if any(isinstance(node, ast.List | ast.ListComp) for node in ast.walk(statement))
            for name in stored(statement)
        }
        for statement in module.body:
            if isinstance(statement, ast.FunctionDef):
                self._functions[statement.name] = statement
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._import(statement)
            elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
                for name in side_effects(statement):
                    self._assignments[name].append(statement)
            else:
                self._rebound |= stored(statement)
                for name in stored(statement) | changed(statement) | (shared(statement) & lists):
                    self._assignments[name].append(statement)

    def _import(self, statement: ast.Import | ast.ImportFrom) -> None:
        prefix = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
        if statement.names[0].name == "*":
            self._imports |= {name: prefix + name for name in STARRED.get(prefix, ())}
        self._imports |= {name.asname or name.name: prefix + name.name for name in statement.names}

    @property
    def functions(self) -> dict[str, ast.FunctionDef]:
        return self._functions

    def function(self, signature: Signature) -> Function:
        if "map" not in self._functions:
            raise BadInput("the code defines no function named map")
        builder, function = self.builder, self._functions["map"]
        variables, given = signature.spec.variables, {}
        defaulted = defaults_of(function).keys() - {
            *signature.spec.parameters,
            *signature.spec.fixed,
        }
        for position, argument in enumerate(arguments(function)):
            if not position or argument.arg not in defaulted:
                with self._at(argument):
                    span = (INT.low, INT.high)
                    given[argument.arg] = signature.input(
                        position, argument.arg, INT, span, builder
                    )
        with self._at(function):
            signature.complete(variables, builder.origin)
        return Function("python", self.call(function, given, variables), signature.arguments)

    def call(
        self, function: ast.FunctionDef, given: Mapping[str, Value], outputs: Sequence[str]
    ) -> Body:
        with self._at(function):
            point = self._inline(function, given)
            values = point if isinstance(point, tuple) else (point,)
            if len(values) != len(outputs) or len(leaves(values)) != len(values):
                raise self._refuse(f"must return ({', '.join(outputs)})")
            results = tuple(map(self._numbers.coordinate, leaves(values)))
        return Body(tuple(self.builder.statements), results)

    def _inline(self, function: ast.FunctionDef, given: Mapping[str, Value]) -> Value:
        builder, names = self.builder, [argument.arg for argument in arguments(function)]
        if function.name in self._rebound or function.name in self._keys:
            raise self._refuse("names a function and a variable too; rename one of them")
        for decorator in function.decorator_list:
            with self._at(decorator):
                name = self._qualified(getattr(decorator, "func", decorator))
                if name.rpartition(".")[2] not in _HARMLESS_DECORATORS:
                    raise self._refuse("may change the types; remove it, or write the map in C")
        defaults = defaults_of(function)
        if not set(names) - defaults.keys() <= given.keys() <= set(names):
            raise self._refuse(f"needs the arguments {', '.join(names)[:80]}")
        if function not in self._locals:
            self._locals[function] = {*stored(function), *names, _RESULT}
            self._lists[function] = unshared_lists(function.body) - set(names)

        own = {name: object() for name in self._locals[function]}

        def run() -> Value:
            values = {
                name: given[name] if name in given else self._value(defaults[name])
                for name in names
                if name in given or not _is_none(defaults[name])
            }
            self._alterable = self._lists[function]
            self._keys = self._closures.get(function, {}) | own
            for name, value in values.items():
                builder.write(self._keys[name], value)
            with builder.landing() as end:
                self._labels = {ast.Return: end}
                self._block(function.body)
            if not _returns(function):  # a procedure, which can only raise
                return ()
            return builder.read(self._keys[_RESULT], "ends without returning a value")

        return self._framed(function, own, run)

    def _framed(self, owner: ast.AST, own: dict[str, object], run: Callable[[], Value]) -> Value:
        if owner in self._calling:
            raise self._refuse("is recursive; write a loop")
        outer = self._keys, self._labels, self._functions, self._alterable
        self._keys, self._labels = {}, {}
        self._calling.append(owner)
        value = run()
        self._calling.pop()
        for key in own.values():
            self.builder.slots.pop(key, None)
        self._keys, self._labels, self._functions, self._alterable = outer
        return value

    def _global(self, name: str) -> Value:
        match self._assignments.get(name):
            case None:
                return self._numbers.constant(self._imports.get(name, name))
            case [ast.Assign() | ast.AnnAssign() as statement, *filling] if (
                name in stored(statement)
                and all(isinstance(loop, ast.For) for loop in filling)
                and (not filling or name in unshared_lists([statement, *filling]))
            ):
                own = {each: object() for part in (statement, *filling) for each in stored(part)}

                def run() -> Value:
                    self._keys, self._alterable = own, {name}
                    self._block([statement, *filling])
                    return self.builder.read(self._keys[name])

                return self._framed(statement, own, run)
        raise self._refuse("must be set once, by a plain assignment; or make it an argument")

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        self.builder.block(statements, self._statement)

    def _statement(self, node: ast.stmt) -> None:
        builder = self.builder
        with self._at(node):
            match node:
                case ast.Assign(targets=targets, value=value) if _is_none(value) and all(
                    isinstance(target, ast.Name) for target in targets
                ):
                    for name in stored(node):
                        builder.slots.pop(self._keys[name], None)
                case ast.Assign(targets=[ast.Tuple() as parts], value=ast.GeneratorExp() as items):
                    self._assign(parts, builder.stored(self._comprehension(items, "list")))
                case ast.Assign(targets=targets, value=value):
                    result = builder.stored(self._value(value))
                    for target in targets:
                        self._assign(target, result)
                case ast.AnnAssign(target=target, value=ast.expr() as value):
                    self._assign(target, self._value(value))
                case ast.AugAssign(target=target):
                    sides = self._number(target), self._number(node.value)
                    self._assign(target, self._numbers.binary(node.op, *sides))
                case ast.If(body=[ast.Raise() as failure], orelse=[]):
                    passes = builder.apply(Op.NOT, self._test(node.test))
                    with self._at(failure):
                        builder.demand(passes, "is reached")
                case ast.If():
                    arms = (partial(self._block, arm) for arm in (node.body, node.orelse))
                    builder.branch(self._test(node.test), *arms)
                case ast.While(orelse=[]):
                    self._let_grow(node)
                    builder.loop(
                        partial(self._round, partial(self._test, node.test), None, node.body)
                    )
                case ast.For(orelse=[]):
                    self._for(node, self._iterated(node.iter))
                case ast.Return() | ast.Break() | ast.Continue() if type(node) in self._labels:
                    if isinstance(node, ast.Return) and node.value and not _is_none(node.value):
                        builder.write(self._keys[_RESULT], self._value(node.value))
                    builder.jump(self._labels[type(node)])
                case ast.Assert():
                    builder.demand(self._test(node.test), "fails")
                case ast.Raise():
                    builder.demand(FALSE, "is reached")
                    builder.jump(self._labels[ast.Return])
                case ast.Import() | ast.ImportFrom():
                    self._import(node)
                case ast.FunctionDef():
                    if self._functions.get(node.name, node) is not node:
                        raise self._refuse("has the name of another function; rename one of them")
                    self._functions = self._functions | {node.name: node}
                    self._closures[node] = self._keys
                case ast.Pass() | ast.AnnAssign() | ast.Expr(value=ast.Constant()):
                    pass
                case ast.Expr(value=ast.Call(func=ast.Name(id="print"))):
                    pass
                case ast.Expr(
                    value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method)) as call
                ) if method in (*GROWING, "reverse") and not call.keywords:
                    self._alter(name, method, list(map(self._value, call.args)))
                case ast.Expr(value=ast.Call(func=ast.Name(id=name)) as call) if (
                    name in self._functions and not _returns(self._functions[name])
                ):
                    self._value(call)
                case _:
                    raise self._refuse("is not supported")

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(id=name):
                self.builder.write(self._keys[name], value)
                for leaf in leaves(self.builder.read(self._keys[name])):
                    if leaf.op is Op.VAR:
                        self.builder.names.setdefault(leaf.value, name)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                if not isinstance(value, tuple) or len(self._containers.plain(value)) != len(parts):
                    raise self._refuse(f"needs {len(parts)} values")
                for part, item in zip(parts, value, strict=True):
                    self._assign(part, item)
            case ast.Subscript(value=ast.Name(id=name), slice=position):
                self._alter(name, "assign", [self._value(position), value])
            case _:
                raise self._refuse("may assign only to a name, or to an item of a list")

    def _round(
        self,
        test: Callable[[], Expr],
        enter: Callable[[], None] | None,
        body: list[ast.stmt],
        end: Label,
    ) -> None:
        def run() -> None:
            outer = self._labels
            if enter:
                enter()
            with self.builder.landing() as onward:
                self._labels = outer | {ast.Break: end, ast.Continue: onward}
                self._block(body)
            self._labels = outer

        self.builder.branch(test(), run, lambda: self.builder.jump(end))

    def _for(self, node: ast.For, items: Items) -> None:
        """A loop over a fixed number of items is unrolled if it is short, or builds a list."""
        builder, known = self.builder, items.known
        rounds = 0 if known is None else len(known[: MAX_TABLE + 1])
        short = rounds <= _FEW and self._unrolling * rounds * len(list(ast.walk(node))) <= _UNROLLED
        if known is not None and (short or changed(node)):
            outer, self._unrolling = self._unrolling, self._unrolling * rounds
            with builder.landing() as end:

                def once(item: Value) -> None:
                    self._round(
                        lambda: TRUE, partial(self._assign, node.target, item), node.body, end
                    )

                builder.block(self._containers.listed(items), once)
            self._unrolling = outer
            return
        self._let_grow(node)
        builder.write(counter := object(), items.start)

        def test() -> Expr:
            (position,) = leaves(builder.read(counter))
            return builder.compare("<" if items.step > 0 else ">", position, items.stop)

        def enter() -> None:
            (position,) = leaves(builder.read(counter))
            self._assign(node.target, items.at(position))
            builder.write(counter, builder.apply(Op.ADD, position, builder.const(items.step, INT)))

        builder.loop(partial(self._round, test, enter, node.body))
        del builder.slots[counter]
