"""Typesets expressions in Python's syntax as MathML. They are parsed, and never run."""

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from markupsafe import Markup

_SIGNS: dict[type[ast.AST], str] = {
    ast.Lt: "&lt;",
    ast.LtE: "&le;",
    ast.Gt: "&gt;",
    ast.GtE: "&ge;",
    ast.Eq: "=",
    ast.NotEq: "&ne;",
    ast.Add: "+",
    ast.UAdd: "+",
    ast.Sub: "&minus;",
    ast.USub: "&minus;",
    ast.And: "&and;",
    ast.Or: "&or;",
    ast.Not: "&not;",
}
_OR, _AND, _RELATION, _MOD, _SUM, _PRODUCT, _POWER, _ATOM = range(8)  # how tightly each binds


def _tag(name: str, *parts: str, attributes: str = "") -> Markup:
    """Parts that are not Markup are escaped."""
    return Markup(f"<{name}{attributes}>{Markup().join(parts)}</{name}>")


def _row(*parts: str) -> Markup:
    return _tag("mrow", *parts)


def _sign(entity: str) -> Markup:
    return _tag("mo", Markup(entity))


def _words(text: str) -> Markup:
    return _tag("mtext", text.replace(" ", "\xa0"))


def _fenced(left: str, right: str, *parts: str) -> Markup:
    return _row(_sign(left), *parts, _sign(right))


def _listed(nodes: Iterable[ast.expr]) -> Markup:
    return _sign(",").join(map(_at, nodes))


def _indices(node: ast.Subscript) -> Markup:
    return _row(_listed(node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]))


def _at(node: ast.expr, least: int = _OR) -> Markup:
    """In brackets, unless it binds at least so tightly."""
    text, binding = _typeset(node)
    return text if binding >= least else _fenced("(", ")", text)


def _typeset(node: ast.expr) -> tuple[Markup, int]:
    match node:
        case ast.Constant(value=value):
            return _tag("mn", str(value)), _ATOM
        case ast.Name(id=name):
            if not (greek := re.fullmatch(r"_([a-z]+)(\d*)", name)):  # no user's name starts so
                return _tag("mi", name), _ATOM
            letter = _tag("mi", Markup(f"&{greek[1]};"))
            return _tag("msub", letter, _tag("mn", greek[2])) if greek[2] else letter, _ATOM
        case ast.Tuple(elts=items):
            return _fenced("(", ")", _listed(items)), _ATOM
        case ast.Subscript():
            return _tag("msub", _at(node.value, _ATOM), _indices(node)), _ATOM
        case ast.BoolOp():
            joined = _sign(_SIGNS[type(node.op)]).join(_at(v, _RELATION) for v in node.values)
            return _row(joined), _AND if isinstance(node.op, ast.And) else _OR
        case ast.Compare():
            links = zip(node.ops, node.comparators, strict=True)
            rest = (_sign(_SIGNS[type(op)]) + _at(side, _MOD) for op, side in links)
            return _row(_at(node.left, _MOD), *rest), _RELATION
        case ast.UnaryOp():
            binding = _RELATION if isinstance(node.op, ast.Not) else _SUM
            return _row(_sign(_SIGNS[type(node.op)]), _at(node.operand, _PRODUCT)), binding
        case ast.BinOp():
            return _binary(node)
        case ast.IfExp():
            return _cases(node), _OR
        case ast.Call(func=ast.Subscript(value=ast.Name(id=fold)) as head, args=[term]):
            sign = _sign("&sum;") if fold == "sum" else _tag("mo", fold)
            return _row(_tag("munder", sign, _indices(head)), _at(term, _PRODUCT)), _SUM
        case ast.Call(func=ast.Name(id=name)):
            return _call(name, node.args), _ATOM
    return _tag("mtext", ast.unparse(node)), _OR


def _binary(node: ast.BinOp) -> tuple[Markup, int]:
    left, right = node.left, node.right
    match node.op:
        case ast.Mult():
            plain = isinstance(left, ast.Constant) and isinstance(right, ast.Name)
            factor = _at(right, _POWER)
            is_clear = plain or factor.startswith("<mrow><mo>(")
            sign = _sign("&InvisibleTimes;" if is_clear else "&sdot;")
            return _row(_at(left, _PRODUCT), sign, factor), _PRODUCT
        case ast.Div():
            return _tag("mfrac", _at(left), _at(right)), _POWER
        case ast.FloorDiv():
            whole = isinstance(right, ast.Constant) and right.value == 1
            inner = _at(left) if whole else _tag("mfrac", _at(left), _at(right))
            return _fenced("&lfloor;", "&rfloor;", inner), _ATOM
        case ast.Mod():
            return _row(_at(left, _POWER), _sign("mod"), _at(right, _POWER)), _MOD
        case ast.Pow():
            return _tag("msup", _at(left, _ATOM), _at(right)), _POWER
    is_sum = isinstance(node.op, ast.Add) and not isinstance(right, ast.UnaryOp)
    second = _at(right, _SUM if is_sum else _PRODUCT)
    return _row(_at(left, _SUM), _sign(_SIGNS[type(node.op)]), second), _SUM


def _cases(node: ast.expr) -> Markup:
    rows = []
    while isinstance(node, ast.IfExp):
        rows.append((_at(node.body), _words("if ") + _at(node.test)))
        node = node.orelse
    rows.append((_at(node), _words("otherwise")))
    lines = (_tag("mtr", *(_tag("mtd", cell) for cell in row)) for row in rows)
    return _row(_sign("{"), _tag("mtable", *lines, attributes=' displaystyle="true"'))


def _call(name: str, arguments: Sequence[ast.expr]) -> Markup:
    match name, arguments:
        case "abs", [inner]:
            return _fenced("|", "|", _at(inner))
        case "sqrt", [inner]:
            return _tag("msqrt", _at(inner))
        case _, [
            ast.GeneratorExp(term, [ast.comprehension(each, ast.Call(args=[low, high]), tests)])
        ]:
            if name == "sum":
                limits = _row(_at(each), _sign("="), _at(low)), _at(high)
                return _row(_tag("munderover", _sign("&sum;"), *limits), _at(term, _PRODUCT))
            span = _sign("&le;").join(map(_at, (low, each, high)))
            return _row(_tag("mi", name), _fenced("{", "}", span, _sign(":"), _listed(tests)))
    return _row(_tag("mi", name), _fenced("(", ")", _listed(arguments)))


def _parsed(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


def _math(*parts: str) -> Markup:
    return _tag("math", *parts, attributes=' displaystyle="true"')


def expression(text: str) -> Markup:
    return _math(_at(_parsed(text)))


def equation(name: str, value: str) -> Markup:
    return _math(_at(_parsed(name)), _sign("="), _at(_parsed(value)))


def definitions(formula: str) -> list[Markup]:
    """A kernel's, or none if one of them cannot be typeset."""
    with suppress(SyntaxError, KeyError, RecursionError):
        statements = ast.parse("\n".join(map(str.strip, formula.splitlines()))).body
        plain = [each for each in statements if isinstance(each, ast.Assign)]
        if plain == statements:
            return [_math(_at(each.targets[0]), _sign("="), _at(each.value)) for each in plain]
    return []


def condition(variables: Sequence[str], where: str) -> list[Markup]:
    """The set of points, in pieces between which a line may break."""
    point = _at(_parsed(", ".join(variables)))
    space = _tag("mi", Markup("&Zopf;"))
    space = _tag("msup", space, _tag("mn", str(len(variables)))) if variables[1:] else space
    pieces = [_math(point, _sign("&isin;"), space, _sign(":"))]
    if not isinstance(node := _parsed(where), ast.BoolOp):
        return [*pieces, _math(_at(node))]
    sign = _sign(_SIGNS[type(node.op)])
    return pieces + [_math(sign * bool(n), _at(v, _RELATION)) for n, v in enumerate(node.values)]
