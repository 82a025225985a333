"""Reads a function in C, C++ or CUDA into the IR. It is never compiled as it stands."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

from pycparser import c_ast

from snugmap.check import c_syntax, c_types
from snugmap.check.builder import Label, Value, leaves
from snugmap.check.c_expressions import Expressions, Meaning, Place, Pointer, is_void
from snugmap.check.c_preprocessor import Preprocessor
from snugmap.check.c_types import Scalar, convert
from snugmap.check.function import MAX_TABLE, Function, Origin
from snugmap.check.signature import Signature
from snugmap.domain.c_text import Token, split_lines, words
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput
from snugmap.ir.expr import FALSE, TRUE, Expr, Op, Type
from snugmap.ir.program import Body

_CUDA_WORDS = {"__device__", "__global__", "__host__", "__forceinline__", "__constant__"}
_CPP_WORDS = {"::", "static_cast", "constexpr", "namespace", "template"}


def read_c(source: str, spec: Spec, language: str) -> Function:
    """Plain C is taken for C++ or CUDA if it has their words, since that changes some types."""
    lines = split_lines(source)
    texts = [token.text for line in lines if line[0].text != "#" for token in line]
    used, types = set(texts), c_types.KEYWORDS | c_types.NAMED.keys()
    has_reference = any(type in types and sign == "&" for type, sign in pairwise(texts))
    if used & _CUDA_WORDS:
        language = "cuda"
    elif language == "c" and (used & _CPP_WORDS or has_reference):
        language = "c++"
    macros = {name: text for names, text in c_types.LIMITS.items() for name in names.split()}
    macros |= {"__GNUC__": "12"} | ({} if language == "c" else {"__cplusplus": "201703L"})
    macros |= {"__CUDACC__": "1", "__CUDA_ARCH__": "900"} if language == "cuda" else {}
    nodes = c_syntax.declarations(Preprocessor(macros, _holds).run(lines))
    reader = _Reader(language != "c")
    if (
        language == "c++"
        and "<cmath>" in source
        and "<math.h>" not in source
        and "using" not in used
    ):
        reader.library.doubtful = {name for before, name in pairwise(texts) if before != "::"}
    return reader.function(nodes, Signature(spec), language)


def _holds(condition: list[Token]) -> bool:
    line = condition[0].line if condition else 1
    match c_syntax.parse([*words("int x = (", line), *condition, *words(") ;", line)]):
        case [c_ast.Decl(init=value)]:
            with (reader := _Reader(overloaded=False)).at(value):
                return bool(reader.constant(value))
    raise BadInput(f"line {line}: #if needs one condition")


def _parameters(function: c_ast.FuncDef) -> list[c_ast.Node]:
    listed = list(getattr(function.decl.type, "args", None) or ())
    return [] if len(listed) == 1 and is_void(getattr(listed[0], "type", None)) else listed


def _is_reference(type: c_ast.Node) -> bool:
    return isinstance(type, c_ast.PtrDecl) and "restrict" in type.quals


class _Reader(Expressions):
    def __init__(self, overloaded: bool) -> None:
        super().__init__(overloaded)
        self._labels: dict[str, Label] = {}  # where break, continue and return lead
        self._result: Place | None = None
        self._locals: list[object] = []
        self._calling: list[c_ast.FuncDef] = []

    def function(self, nodes: list[c_ast.Node], signature: Signature, language: str) -> Function:
        for node in nodes:
            self._global(node)
        function = self.names.get("map")
        if not isinstance(function, c_ast.FuncDef):
            raise BadInput("the code defines no function named map")
        builder, outputs = self.builder, {}
        frame: dict[str, Meaning] = {}
        for position, parameter in enumerate(_parameters(function)):
            with self.at(parameter):
                if not isinstance(parameter, c_ast.Decl | c_ast.Typename):
                    raise self.refuse("is not an argument with a type")
                type, name = parameter.type, parameter.name or ""
                given = position == 0 or name not in signature.spec.variables
                if _is_reference(type) and given:
                    type = type.type
                if isinstance(type, c_ast.PtrDecl) and position:
                    signature.output(name, builder.origin)
                    outputs[name] = place = Place(object(), self.scalar(type.type))
                    frame[name] = place if _is_reference(type) else Pointer(place)
                elif name or not position:
                    scalar = self.scalar(type)
                    holder = c_types.LONG if scalar.type.is_float else scalar
                    value = signature.input(position, name, holder.type, holder.span, builder)
                    frame[name] = self._variable(scalar, value)
        with self.at(function.decl):
            signature.complete(outputs, builder.origin)
            self._run(function, frame)
        results = [
            self._coordinate(name, outputs[name], function) for name in signature.spec.variables
        ]
        body = Body(tuple(builder.statements), tuple(results))
        return Function(language, body, signature.arguments, tuple(self.approximate))

    def _coordinate(self, name: str, place: Place, function: c_ast.FuncDef) -> Expr:
        with self.builder.at(Origin(function.decl.coord.line, name)):
            if place.scalar.type.is_float:
                raise self.refuse("must be an integer")
            (value,) = leaves(self.builder.read(place.key, "is left without a value"))
            return self.builder.cast(value, Type.I64)

    def _global(self, node: c_ast.Node) -> None:
        if not isinstance(node, c_ast.FuncDef):
            if isinstance(node, c_ast.Decl) and node.name in self.names:
                with self.at(node):
                    raise self.refuse("is defined twice; namespaces do not keep names apart here")
            self._statement(node)
            return
        with self.at(node.decl):
            if node.decl.name in self.names:
                raise self.refuse("is defined twice; overloads are not supported")
            if not isinstance(node.decl.type, c_ast.FuncDecl):
                raise self.refuse("is not a function")
        self.names[node.decl.name] = node

    def _variable(self, scalar: Scalar, value: Expr) -> Place:
        self.store(place := self._local(scalar), value)
        return place

    def _bound(
        self, type: c_ast.Node, value: c_ast.Node, frame: dict[str, Meaning] | None = None
    ) -> Meaning:
        """What a name of this type means, once it is given that value. `frame` is a call's."""

        def resolved(type: c_ast.Node, given: Scalar) -> Scalar:
            name = getattr(getattr(type, "type", None), "names", [""])[0]
            if frame is None or not name.startswith(c_syntax.DEDUCED):
                return given if name == c_syntax.AUTO else self.scalar(type)
            if frame.setdefault(name, given) != given:
                raise self.refuse("gives a template two types for one")
            return given

        if _is_reference(type) and "const" in getattr(type.type, "quals", ()):
            type = type.type
        if isinstance(type, c_ast.PtrDecl | c_ast.ArrayDecl):
            place = self.place(value) if _is_reference(type) else self.target(value)
            element = type.type
            while isinstance(element, c_ast.ArrayDecl):
                element = element.type
            if resolved(element, place.scalar) != place.scalar:
                raise self.refuse("points to a number of another type")
            return place if _is_reference(type) else Pointer(place)
        if isinstance(value, c_ast.InitList) and len(value.exprs) == 1:
            value = value.exprs[0]
        number = self.number(value)
        return self._variable(resolved(type, self._type_of(value) or Scalar(number.type)), number)

    def _type_of(self, node: c_ast.Node) -> Scalar | None:
        """Where it may be narrower than the int that holds the value."""
        match node:
            case c_ast.Cast():
                return self.scalar(node.to_type)
            case c_ast.ArrayRef(name=inner) | c_ast.UnaryOp(op="*", expr=inner):
                return self._type_of(inner)
            case c_ast.ID():
                meaning = self.names.get(node.name)
                return getattr(getattr(meaning, "target", meaning), "scalar", None)
        return None

    def inline(self, function: c_ast.FuncDef, arguments: list[c_ast.Node]) -> Expr | None:
        parameters = _parameters(function)
        if function in self._calling:
            raise self.refuse("is recursive; write a loop")
        if len(parameters) != len(arguments) or not all(hasattr(p, "type") for p in parameters):
            raise self.refuse(f"needs {len(parameters)} arguments, each with a type")
        frame: dict[str, Meaning] = {}
        with self._scope({}):
            for parameter, value in zip(parameters, arguments, strict=True):
                frame[parameter.name] = self._bound(parameter.type, value, frame)
            result = self._run(function, frame)
        if result is None:
            return None
        (value,) = leaves(self.builder.read(result.key, "ends without returning a value"))
        del self.builder.slots[result.key]
        return value

    def _run(self, function: c_ast.FuncDef, frame: dict[str, Meaning]) -> Place | None:
        outer = self.names, self._labels, self._result
        self.names = ChainMap(frame, self.names.maps[-1])
        returns = function.decl.type.type
        result = self._result = None if is_void(returns) else Place(object(), self.scalar(returns))
        self._calling.append(function)
        with self._scope({}), self.builder.landing() as end:
            self._labels = {"Return": end}
            self._statement(function.body)
        self._calling.pop()
        self.names, self._labels, self._result = outer
        return result

    @contextmanager
    def _scope(self, names: dict[str, Meaning]) -> Iterator[None]:
        """The variables that are declared inside end with it."""
        outer, self._locals = self._locals, []
        self.names = self.names.new_child(names)
        yield
        for key in self._locals:
            self.builder.slots.pop(key, None)
        self.names, self._locals = self.names.parents, outer

    def _local(self, scalar: Scalar, shape: Sequence[int] = ()) -> Place:
        self._locals.append(key := object())
        return Place(key, scalar, tuple(shape))

    @contextmanager
    def _leading(self, jump: str, label: Label) -> Iterator[None]:
        outer, self._labels = self._labels, self._labels | {jump: label}
        yield
        self._labels = outer

    def _statement(self, node: c_ast.Node | None) -> None:
        if node is None or isinstance(node, c_ast.EmptyStatement | c_ast.StaticAssert):
            return
        builder = self.builder
        with self.at(node):
            match node:
                case c_ast.Compound():
                    with self._scope({}):
                        builder.block(node.block_items or [], self._statement)
                case c_ast.DeclList():
                    builder.block(node.decls, self._statement)
                case c_ast.Typedef():
                    scalar = self.scalar(node.type)
                    if self.names.maps[0].setdefault(node.name, scalar) != scalar:
                        raise self.refuse("gives a second meaning to a name; rename it")
                case c_ast.Decl():
                    self._declare(node)
                case c_ast.If():
                    yes, no = node.iftrue, node.iffalse
                    test = self.test(node.cond)
                    builder.branch(test, lambda: self._statement(yes), lambda: self._statement(no))
                case c_ast.While() | c_ast.DoWhile() | c_ast.For():
                    with self._scope({}):
                        self._statement(getattr(node, "init", None))
                        builder.loop(lambda end: self._round(node, end))
                case c_ast.Switch():
                    self._switch(node)
                case c_ast.Break() | c_ast.Continue() | c_ast.Return():
                    self._jump(node)
                case _:
                    self.discard(node)

    def _jump(self, node: c_ast.Node) -> None:
        if type(node).__name__ not in self._labels:
            raise self.refuse("is not inside a loop")
        if value := getattr(node, "expr", None):
            if self._result:
                self.store(self._result, self.number(value))
            else:
                self.discard(value)
        self.builder.jump(self._labels[type(node).__name__])

    def _round(self, loop: c_ast.While | c_ast.DoWhile | c_ast.For, end: Label) -> None:
        builder = self.builder

        def test() -> None:
            if loop.cond:
                builder.branch(self.test(loop.cond), lambda: None, lambda: builder.jump(end))

        def body() -> None:
            with builder.landing() as onward, self._leading("Continue", onward):
                self._statement(loop.stmt)

        steps = [test, body, lambda: self._statement(getattr(loop, "next", None))]
        with self._leading("Break", end):
            builder.block([body, test] if isinstance(loop, c_ast.DoWhile) else steps, lambda s: s())

    def _switch(self, switch: c_ast.Switch) -> None:
        """A case runs if it is the one chosen, or if the one before it ran and did not leave."""
        builder = self.builder
        cases = getattr(switch.stmt, "block_items", [switch.stmt]) or []
        if not all(isinstance(case, c_ast.Case | c_ast.Default) for case in cases):
            raise self.refuse("must hold only cases")
        value, unmatched, matches = builder.let(self.number(switch.cond)), TRUE, {}
        for case in (case for case in cases if isinstance(case, c_ast.Case)):
            matches[case] = builder.let(
                c_types.binary(builder, "==", value, self.number(case.expr))
            )
            unmatched = builder.apply(Op.AND, unmatched, builder.apply(Op.NOT, matches[case]))
        entered, reached = FALSE, []
        for case in cases:
            entered = builder.let(builder.apply(Op.OR, entered, matches.get(case, unmatched)))
            reached.append((entered, case.stmts or []))

        def run(case: tuple[Expr, Sequence[c_ast.Node]]) -> None:
            builder.branch(case[0], lambda: builder.block(case[1], self._statement))

        with self._scope({}), builder.landing() as end, self._leading("Break", end):
            builder.block(reached, run)

    def _declare(self, node: c_ast.Decl) -> None:
        lasting = not self._calling or bool({"static", "extern"} & set(node.storage))
        if node.name is None:
            self.scalar(node.type)
        elif isinstance(node.type, c_ast.FuncDecl):
            pass
        elif lasting and node.init is None:
            raise self.refuse("gets its value elsewhere; give it one here, or make it a parameter")
        elif isinstance(node.type, c_ast.ArrayDecl):
            self.names[node.name] = replace(self._array(node), fixed=lasting)
        elif node.init is None:
            self.names[node.name] = self._local(self.scalar(node.type))
        else:
            meaning = self._bound(node.type, node.init)
            if lasting and isinstance(meaning, Place):
                meaning = replace(meaning, fixed=True)
            self.names[node.name] = meaning

    def _array(self, node: c_ast.Decl) -> Place:
        type, shape = node.type, list[int]()
        while isinstance(type, c_ast.ArrayDecl):
            listed = len(getattr(node.init, "exprs", ())) if not shape else 0
            shape.append(self.constant(type.dim) if type.dim else listed)
            type = type.type
        if min(shape) < 1 or math.prod(shape) > MAX_TABLE:
            raise self.refuse(f"must have 1 to {MAX_TABLE:,} elements")
        place = self._local(self.scalar(type), shape)

        def filled(given: c_ast.Node | None, lengths: Sequence[int], scalar: Scalar) -> Value:
            if not lengths:
                value = self.number(given) if given else self.builder.const(0, Type.I32)
                return convert(self.builder, value, scalar)
            if given and not (isinstance(given, c_ast.InitList) and len(given.exprs) <= lengths[0]):
                raise self.refuse("needs braces around each row, and no more values than fit")
            parts = [*(given.exprs if given else ()), *[None] * lengths[0]][: lengths[0]]
            return tuple(filled(part, lengths[1:], scalar) for part in parts)

        self.builder.write(place.key, filled(node.init, shape, place.scalar))
        if node.init is None:
            place = replace(place, filled=self._local(c_types.INT).key)
            self.builder.write(place.filled, filled(None, shape, c_types.INT))
        return place
