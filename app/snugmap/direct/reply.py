"""Finds the code in a model's reply, and reads it with the reader that `check` uses."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from snugmap.check.function import MAX_BYTES, MAX_DEPTH, Argument, Function
from snugmap.check.python_effects import changed, stored
from snugmap.check.python_expressions import arguments, defaults_of
from snugmap.check.python_numbers import INT
from snugmap.check.python_reader import PythonReader, parse
from snugmap.direct.rewriting import rewritten
from snugmap.domain.spec import Spec
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr
from snugmap.ir.program import INDEX, MAX_COUNT, coordinate_names, parameter_names

MAX_REPLY = 2**21  # characters, reasoning included
_MAX_BLOCKS = 40  # the last ones
_FENCE = re.compile(r"[ \t>]*(?:```|~~~)|.*[:.*] *```(?:py|python3?) *$")
_INVERSE = re.compile(
    r"^_*(rank|inverse|encode|main|test|check|verify|demo)|to_?(index|rank|1d)$|xyz?2d$"
)


@dataclass(frozen=True)
class Code:
    text: str
    entry: str  # the name of the function that is the map


def _fenced(text: str) -> Iterator[str]:
    """The last block may have lost its closing fence."""
    lines: list[str] | None = None
    for line in text.split("\n"):
        if _FENCE.match(line[:400]):
            yield from ["\n".join(lines)] if lines else []
            lines = [] if lines is None else None
        elif lines is not None:
            lines.append(line)
    yield from ["\n".join(lines)] if lines else []


def _module(source: str) -> ast.Module | None:
    with suppress(BadInput, RecursionError):
        return parse(source)
    return None


def _without_prose(block: str) -> str:
    """Blanks the paragraphs that are not Python. A function is kept, for the error in it."""
    block = textwrap.dedent(block)
    if _module(block):
        return block
    pieces = re.split(r"(?m)^(?=[^\s)\]}#])(?!(?:else|elif|except)\b)", block)
    return "".join(
        piece if piece.startswith(("def ", "@")) or _module(piece) else "\n" * piece.count("\n")
        for piece in pieces
    )


def _defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef):
        return {statement.name}
    return stored(statement) | changed(statement)


def _entry(module: ast.Module) -> str:
    """`map`, or else the last function that nothing calls and whose name suggests no other job."""
    functions = [s for s in module.body if isinstance(s, ast.FunctionDef) and arguments(s)]
    if any(function.name == "map" for function in functions):
        return "map"
    functions = [function for function in functions if not _INVERSE.search(function.name)]
    called = {
        node.id
        for function in functions
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and node.id != function.name
    }
    return next((f.name for f in reversed(functions) if f.name not in called), "")


def find_code(reply: str) -> Code:
    """The last block that has a map, and then what it lacks from the other blocks."""
    if len(reply) > MAX_REPLY:
        raise BadInput(f"the reply has more than {MAX_REPLY:,} characters")
    text = re.sub(r"\r\n?", "\n", reply).replace("\xa0", " ").replace("\0", "").lstrip("\ufeff")
    text = text.encode(errors="replace").decode()
    text = re.split(r"</think(?:ing)?>|\[/THINK\]|<\|channel\|>final<\|message\|>", text)[-1]
    text = re.split(r"<think(?:ing)?>", text)[0]
    text = re.sub(r"(?m)^>( |$)", "", text)  # a quotation in Markdown
    fenced = list(_fenced(text))[-_MAX_BLOCKS:]
    raw = fenced if any("def " in block for block in fenced) else [text]
    if sum(map(len, raw)) > MAX_BYTES:
        raise BadInput(f"the code has more than {MAX_BYTES:,} characters")
    blocks = [_without_prose(block) for block in reversed(raw)]
    modules = [(block, module) for block in blocks if (module := _module(block))]
    main = next((block for block in blocks if re.search(r"(?m)^def map\(", block)), None)
    main = main or next((block for block, module in modules if _entry(module)), None)
    main = main or next((block for block in blocks if re.search(r"(?m)^def \w+\(", block)), None)
    if main is None:
        raise BadInput("the reply defines no function named map")
    parts, known = [main.rstrip()], set().union(*map(_defined, parse(main).body))
    for block, module in modules:
        lines, fresh = block.split("\n"), [s for s in module.body if not _defined(s) & known]
        for statement in fresh if block is not main else ():
            if _defined(statement) or isinstance(statement, ast.Import | ast.ImportFrom):
                first = min(
                    n.lineno for n in (statement, *getattr(statement, "decorator_list", ()))
                )
                parts.append("\n".join(lines[first - 1 : statement.end_lineno]))
        known = known.union(*map(_defined, fresh))
    source = "\n".join(parts) + "\n"
    if not (entry := _entry(parse(main))):
        raise BadInput("the reply defines no function named map")
    return Code(source, entry)


def _function(
    reader: PythonReader, name: str, given: dict[str, Expr], outputs: Sequence[str]
) -> Function:
    body = reader.call(reader.functions[name], given, outputs)
    own = {value.value: argument for argument, value in given.items() if value.op is ir.Op.VAR}
    inputs = {name: Argument(own[name], INT, (INT.low, INT.high)) for name in own}
    return Function("python", body, inputs, names=reader.builder.names)


def _bound(definition: ast.FunctionDef, leading: list[Expr], spec: Spec) -> dict[str, Expr]:
    """Parameters go by name, or else in order. A law of points holds for any count."""
    values = [ir.var(name, INT) for name in parameter_names(len(spec.parameters))]
    values = [ir.const(MAX_COUNT[64], INT)] if spec.points else values
    known = dict(zip(spec.parameters, values, strict=True))
    known |= {name: ir.const(value, INT) for name, value in spec.fixed.items()}
    names = [argument.arg for argument in arguments(definition)]
    given = dict(zip(names, leading, strict=False))
    given |= {name: known.pop(name) for name in names[len(leading) :] if name in known}
    others = [name for name in names if name not in given and name not in defaults_of(definition)]
    if len(names) < len(leading) or len(others) > (0 if spec.points else len(known)):
        takes = len(leading) + (0 if spec.points else len(spec.parameters))
        raise BadInput(f"{definition.name} takes {len(names)} arguments, and must take {takes}")
    return given | dict(zip(others, known.values(), strict=False))


def read_map(code: Code, spec: Spec) -> Function:
    try:
        reader = PythonReader(code.text, rewritten(parse(code.text)))
        given = _bound(reader.functions[code.entry], [ir.var(INDEX, INT)], spec)
        return _function(reader, code.entry, given, spec.variables)
    except RecursionError:
        raise BadInput(f"the code is nested too deeply; the limit is {MAX_DEPTH} levels") from None


def read_rank(code: Code, spec: Spec) -> Function | None:
    """The inverse, if the reply has one."""
    try:
        reader = PythonReader(code.text, rewritten(parse(code.text)))
        if "rank" not in reader.functions:
            return None
        point = [ir.var(name, INT) for name in coordinate_names(len(spec.variables))]
        return _function(reader, "rank", _bound(reader.functions["rank"], point, spec), ["index"])
    except RecursionError:
        raise BadInput(f"the code is nested too deeply; the limit is {MAX_DEPTH} levels") from None
