"""Gives C expressions symbolic values. pycparser parses them, once C++'s spellings are gone."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from pycparser import c_ast
from pycparser.c_generator import CGenerator
from pycparser.c_parser import CParser, ParseError

from snugmap.domain.c_text import Token, Tokens, spelled
from snugmap.domain.fields import MAX_TEXT
from snugmap.domain.forms.arithmetic import Arithmetic, Unsupported, checked, choice, compare, truth
from snugmap.domain.forms.c_tokens import refusal
from snugmap.domain.forms.reading import Reading
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr, Op, Type

Node = Any  # of pycparser's tree

_C_TYPES = {Type.I32: "int", Type.U32: "unsigned", Type.I64: "long", Type.U64: "unsigned long"}
_TYPE_WORD = r"(?:(?:un)?signed|u?int|u?long|short|char|bool|float|double|\w+_t|[\w$]*size_type)"
_TYPE = rf"(?:const )?{_TYPE_WORD}(?: {_TYPE_WORD}){{0,3}}"
# As in `(n_t) - 1`, where the parentheses hold a variable.
_MAYBE_NAME = r"(?!\w*(?:size|int\w*|ptrdiff|index)_t )\w+_t \)(?! [\w(])"
_CASTS = (
    rf"static_cast < ([\w$ ]+) >|\( (?!{_MAYBE_NAME})({_TYPE}) \)|(?<![\w$])({_TYPE})(?= \()"
    r"|\( ([A-Za-z_][\w$]*) \)(?= \w)"  # any name is a type's, if an operand follows it
)
_FLOAT_FUNCTIONS = r"(sqrt|cbrt|pow|floor|ceil|round|exp|log2?|hypot|fabs|fmin|fmax)f?"
# With a namespace, a type's letter or a macro's prefix, and the type of a template.
_FUNCTIONS = (
    r"(?:\w*\$|i|u|l|ll|(?!ARG)[A-Z_]+(?=MIN|MAX|ABS))?"
    r"(?i:(min|max|abs|clamp|floord|ceild))(?:\$([IU]32|[IU]64))?"
)
_ACCESSORS = r"(?i)\$\w*(size|len|rows|cols|count|num|dim|width|height|extent)\w*$"
_THREAD_NAMES = ("threadIdx.", "blockIdx.", "blockDim.", "gridDim.")


class ReadsData(BadInput):
    """The value depends on memory or on a call, so it belongs to the work and not the geometry."""


@dataclass(frozen=True)
class Value:
    """C's result is `expr`, modulo the range of an unsigned type, except where it `wraps`."""

    expr: Expr
    type: Type = Type.I32
    wraps: Expr = ir.FALSE

    def to(self, type: Type) -> "Value":
        wraps = self.exactly().wraps if type.bits > self.type.bits else self.wraps
        return Value(self.expr, type, wraps)

    def exactly(self) -> "Value":
        """For the operations that tell a negative number from its unsigned counterpart."""
        negative = ir.as_number(self.expr) < 0 if self.type.wraps else ir.FALSE
        return Value(self.expr, self.type, ir.any_of([self.wraps, negative]))


def type_named(words: str) -> Type | None:
    """None for one that is no integer. An unknown name is taken for a signed integer's."""
    words = words.rpartition("> ::")[2]  # as in vector<float>::size_type
    if re.search(r"(?i)[*&<]|float|double|real|scalar|half|flt|struct|void", words):
        return None
    wide = bool(re.search(r"long|64|size_t|ptr", words))
    unsigned = re.search(r"unsigned|(?<!s)size_t|\b[uU](int|long|\d)", words)
    if unsigned and not re.search(r"char|short|8|16", words):  # those are promoted to int
        return Type.U64 if wide else Type.U32
    return Type.I64 if wide else Type.I32


def _common(*values: Value) -> list[Value]:
    """C's usual arithmetic conversions."""
    type = max((value.type for value in values), key=lambda type: (type.bits, type.wraps))
    return [value.to(type) for value in values]


def _joined(expr: Expr, type: Type, values: Sequence[Value]) -> Value:
    return Value(expr, type, ir.any_of(value.wraps for value in values))


def chosen(test: Value, yes: Value, no: Value) -> Value:
    yes, no = _common(yes, no)
    holds = truth(test.expr)
    wraps = ir.any_of([test.wraps, choice(holds, yes.wraps, no.wraps)])
    return Value(checked(choice(holds, yes.expr, no.expr)), yes.type, checked(wraps))


def parse(tokens: Tokens) -> Node:
    def cast(words: str) -> str:
        type = None if re.search("char|short|bool|8|16", words) else type_named(words)
        return f"( {_C_TYPES[type] if type else 'float'} )"

    if len(text := spelled(tokens)) > 2 * MAX_TEXT:
        raise refusal(tokens, f"is longer than {2 * MAX_TEXT:,} characters")
    text = " ".join(t.text.replace(".", "$") if t.is_name else t.text for t in tokens)
    text = re.sub(r"(?<=\w)'(?=\w)", "", text)
    text = re.sub(r"\b(min|max)( < [\w$ ]+ >)? \( \{([^{}]*)\} \)", r"\1\2 (\3)", text)
    text = re.sub(
        r"\b(min|max|clamp) < ([\w$ ]+) > \(",
        lambda m: f"{m[1]}${(type_named(m[2]) or Type.F64).name} (",
        text,
    )
    text = re.sub(_CASTS, lambda m: cast(m[m.lastindex or 0]), text)
    try:
        function: Node = CParser().parse(f"void f(void) {{ ({text}); }}").ext[0]
    except (ParseError, ValueError) as error:
        raise ReadsData(str(refusal(tokens, "cannot be parsed as a C expression"))) from error
    return function.body.block_items[0]


class Expressions:
    """Reads the parts of one piece of code. `look_up` gives a name's value, or raises."""

    def __init__(self, reading: Reading, look_up: Callable[[str], Value], tokens: Tokens) -> None:
        self._arithmetic, self._look_up, self._line = Arithmetic(reading), look_up, tokens[0].line
        if any(token.conditional for token in tokens):
            raise refusal(tokens, "is under an #if; keep only the branch that is compiled")

    def refuse(self, node: Node, cause: str) -> BadInput:
        text = CGenerator(reduce_parentheses=True).visit(node).replace("$", ".")
        return refusal([Token(" ".join(text.split()), self._line)], cause)

    def read(self, node: Node) -> Value:
        try:
            value = self._translate(node)
            return Value(checked(value.expr), value.type, checked(value.wraps))
        except Unsupported as cause:
            raise self.refuse(node, str(cause)) from None

    def _all(self, *nodes: Node) -> list[Value]:
        """Dependence on data comes before any other refusal."""
        values, refusals = [], []
        for node in nodes:
            try:
                values.append(self.read(node))
            except ReadsData:
                raise
            except BadInput as error:
                refusals.append(error)
        if refusals:
            raise refusals[0]
        return values

    def _data(self, node: Node, cause: str) -> ReadsData:
        remedy = "bounds, and guards between loops, may use only loop variables and plain names"
        return ReadsData(str(self.refuse(node, f"{cause}; {remedy}")))

    def _translate(self, node: Node) -> Value:
        match node:
            case c_ast.Constant() if "int" in node.type:
                digits = node.value.rstrip("uUlL")
                base = 8 if re.fullmatch(r"0\d+", digits) else 0
                return Value(ir.const(int(digits[:40], base)), type_named(node.type) or Type.I32)
            case c_ast.Constant():
                raise Unsupported("is not an integer; write the condition in integers")
            case c_ast.ID():
                if (name := node.name.replace("$", ".")).startswith(_THREAD_NAMES):
                    raise Unsupported("shares the loop among threads; write it as one thread's")
                return self._look_up(name)
            case c_ast.Cast():
                value, words = self.read(node.expr), CGenerator().visit(node.to_type)
                if not (type := type_named(words)):
                    raise Unsupported("casts to a float, or to an integer of under 32 bits")
                return value.to(type)
            case c_ast.UnaryOp(op="!" | "-" | "+" | "~"):
                value = self.read(node.expr)
                if node.op == "!":
                    return Value(~truth(value.expr), Type.I32, value.wraps)
                number = ir.as_number(value.expr)
                result = number if node.op == "+" else -number - int(node.op == "~")
                return Value(result, value.type, value.wraps)
            case c_ast.BinaryOp():
                return self._binary(node, *self._all(node.left, node.right))
            case c_ast.TernaryOp():
                return chosen(*self._all(node.cond, node.iftrue, node.iffalse))
            case c_ast.FuncCall(name=c_ast.ID(name=name)):
                return self._call(node, name, node.args.exprs if node.args else [])
            case c_ast.UnaryOp(op="sizeof"):
                raise self._data(node, "is not known here; put a name in its place")
            case c_ast.Assignment() | c_ast.UnaryOp(op="++" | "--" | "p++" | "p--"):
                raise self._data(node, "changes a variable")
        raise self._data(node, "reads data (for rows of different lengths, see `lengths`)")

    def _binary(self, node: Node, left: Value, right: Value) -> Value:
        sign = node.op
        if sign in ("&&", "||"):
            first, second = truth(left.expr), truth(right.expr)
            wraps = ir.all_of([first if sign == "&&" else ~first, right.wraps])
            both = self._arithmetic.bitwise(sign[0], first, second)
            return Value(both, Type.I32, ir.any_of([left.wraps, wraps]))
        sides = [left, right] if sign in ("<<", ">>") else _common(left, right)
        if sign in ("<", "<=", ">", ">=", "/", "%", ">>"):
            sides = [side.exactly() for side in sides]
        a, b = (side.expr for side in sides)
        if sign in ("<", "<=", ">", ">=", "==", "!="):
            return _joined(compare(sign, a, b), Type.I32, sides)
        if sign in ("+", "-"):
            result = ir.apply(Op.ADD if sign == "+" else Op.SUB, ir.as_number(a), ir.as_number(b))
        elif sign == "*":
            result = self._arithmetic.multiply(a, b, lambda: str(self.refuse(node, "")).rstrip())
        elif sign in ("/", "%"):
            result = self._arithmetic.truncate(Op.DIV if sign == "/" else Op.MOD, a, b)
        else:
            result = self._arithmetic.bitwise(sign, a, b)
        return _joined(result, sides[0].type, sides)

    def _call(self, node: Node, name: str, arguments: list[Node]) -> Value:
        if re.search(_ACCESSORS, name) and all(isinstance(a, c_ast.Constant) for a in arguments):
            return self._look_up(".".join([*name.split("$"), *(a.value for a in arguments)]))
        if re.fullmatch(_FLOAT_FUNCTIONS, name) or name.endswith("$F64"):
            self._all(*arguments)
            raise Unsupported("works on floats; write the condition in integers")
        known = re.fullmatch(_FUNCTIONS, name)
        counts = {"abs": [1], "clamp": [3], "floord": [2], "ceild": [2]}
        function = known[1].lower() if known else ""
        if not known or len(arguments) not in counts.get(function, range(2, 100)):
            raise self._data(node, "calls a function other than min, max, abs or a #define")
        values = self._all(*arguments)
        if known[2] or function == "abs":
            values = [value.to(Type[known[2] or "I32"]) for value in values]
        values = [value.exactly() for value in _common(*values)]
        first, *rest = (ir.as_number(value.expr) for value in values)
        if function == "clamp":
            result = ir.apply(Op.MIN, ir.apply(Op.MAX, first, rest[0]), rest[1])
        elif function == "floord":
            result = self._arithmetic.divide(Op.DIV, first, rest[0])
        elif function == "ceild":
            result = -self._arithmetic.divide(Op.DIV, -first, rest[0])
        elif function == "abs":
            result = ir.apply(Op.ABS, first)
        else:
            result = reduce(partial(ir.apply, Op(function)), rest, first)
        return _joined(result, values[0].type, values)
