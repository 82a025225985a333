"""Parses what `map` needs of a C, C++ or CUDA file. C++ spellings are first rewritten as C.

A reference becomes a `restrict` pointer, and the code's own `restrict` is dropped.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Any

from pycparser import c_ast, c_lexer, c_parser

from snugmap.check.c_types import KEYWORDS, NAMED
from snugmap.check.function import MAX_OPERATIONS
from snugmap.domain.c_text import Token, closing, words
from snugmap.errors import BadInput

AUTO = "__auto_type"
DEDUCED = "__deduced_"  # before the name of a template's type

_IGNORED = """
    __device__ __host__ __global__ __constant__ __forceinline__ __forceinline __noinline__
    __inline__ __inline inline __restrict__ __restrict restrict volatile register noexcept
    __extension__
"""
_SPELLINGS = dict.fromkeys(_IGNORED.split(), "") | {"auto": AUTO, "constexpr": "const"}
_SPELLINGS |= {"true": "1", "false": "0", "and": "&&", "or": "||", "not": "!", "bool": "_Bool"}
_IGNORED_CALLS = ("__attribute__", "__launch_bounds__", "__declspec", "_Pragma", "alignas")
_UNSUPPORTED = {
    "asm": "inline assembly is not supported",
    "__asm__": "inline assembly is not supported",
    "reinterpret_cast": "reinterpret_cast is not supported",
    "class": "classes are not supported; use plain numbers and arrays",
    "::": "names with :: are not supported, other than those of std",
    "throw": "exceptions are not supported; write assert",
    "numeric_limits": "numeric_limits is not supported; write INT_MAX or its kin",
    "decltype": "decltype is not supported; write the type",
    "__shared__": "__shared__ memory is not supported",
}
_TYPE_NAMES = {*NAMED, AUTO}
_WORDS = {*KEYWORDS, "void", "const", "static", "return", "else", "typedef", "enum", "case", "do"}
# By what the text near a syntax error holds.
_HINTS = {
    r"= \[": "write a lambda as a function",
    r"\) ->": "write the return type first",
    r"\b(pair|tuple|array) <": "give each coordinate a pointer or a reference",
    r"\w < (\w+ )+>": "a template's types must follow from its arguments",
    r"\b(?!else|do)\w+ \{": "write `=` or a cast in place of braces",
}


def _text(tokens: Sequence[Token], position: int) -> str:
    return tokens[position].text if 0 <= position < len(tokens) else ""


def _plain(tokens: list[Token], namespaces: set[str]) -> Iterator[Token]:
    """Drops qualifiers, attributes and the names of namespaces."""
    position = 0
    while position < len(tokens):
        token, following = tokens[position], _text(tokens, position + 1)
        if token.text in _IGNORED_CALLS and following == "(":
            position = closing(tokens, position + 1)
        elif token.text == following == "[":
            position = closing(tokens, position)
        elif token.text in namespaces and following == "::":
            position += 1
        elif token.text == "::" and not _names_a_scope(tokens, position):
            pass
        elif token.text == "if" and following == "constexpr":
            yield token
            position += 1
        elif token.text in _SPELLINGS:
            yield from words(_SPELLINGS[token.text], token.line)
        else:
            yield token._replace(text=re.sub(r"(?<=\w)'(?=\w)", "", token.text))
        position += 1


def _names_a_scope(tokens: list[Token], position: int) -> bool:
    before = _text(tokens, position - 1)
    return not tokens[position].spaced and (before.isidentifier() or before == ">")


def _items(tokens: list[Token]) -> Iterator[list[Token]]:
    """The declarations of the file, out of their namespaces and `extern "C"` blocks."""
    item: list[Token] = []
    position = 0
    while position < len(tokens):
        token = tokens[position]
        head = [each.text for each in item[:2]]
        if head == ["extern", '"C"']:
            item, head = [], []
        if token.text == "{" and head[:1] not in ([], ["namespace"]):
            end = closing(tokens, position)
            is_function = item[-1].text in (")", "const")
            item += tokens[position : end + 1]
            position = end
            if is_function:
                yield item
                item = []
        elif token.text in ("{", "}", ";"):
            if token.text == ";" and item and head != ["using", "namespace"]:
                yield [*item, token]
            item = []
        else:
            item.append(token)
        position += 1
    if item:
        yield item


def _declared(item: list[Token]) -> set[str]:
    """The names that an item defines. A prototype defines none."""
    if item[0].text == "using":
        return {_text(item, 1)} if _text(item, 2) == "=" else set()
    is_enum = any(token.text == "enum" for token in item[:2])
    names, depth, valued = set(), 0, False
    for position, token in enumerate(item):
        if token.text == "(" and not depth and not valued:
            return {_text(item, position - 1)} if item[-1].text != ";" else set()
        if token.text in "([{":
            depth += token.text != "{" or not is_enum
        elif token.text in ")]}":
            depth -= token.text != "}" or not is_enum
        elif not depth and token.text in ("=", ","):
            valued = token.text == "="
        elif not depth and not valued and _text(item, position + 1) in tuple("=[,;{}"):
            names.add(token.text)
    return names - KEYWORDS - {"enum", "struct"}


def _needed(items: list[list[Token]]) -> list[list[Token]]:
    """Kernels, tests and `main` may use any C++ at all, as they are never parsed."""
    defining = defaultdict(list)
    for position, item in enumerate(items):
        for name in _declared(item):
            defining[name].append(position)
    if "map" not in defining:
        raise BadInput("the code defines no function named map, outside any struct or class")
    kept: set[int] = set()
    waiting = ["map"]
    while waiting:
        for position in set(defining.pop(waiting.pop(), [])) - kept:
            kept.add(position)
            waiting += (token.text for token in items[position])
    unread = {t.text for position, item in enumerate(items) if position not in kept for t in item}
    needed = [items[position] for position in sorted(kept)]
    for item in filter(_is_variable, needed):
        if name := min(_declared(item) & unread, default=""):
            advice = "may be changed by code that is not read; make it const, or a parameter"
            raise BadInput(f"line {item[0].line}: `{name[:40]}` {advice}")
    return needed


def _is_variable(item: list[Token]) -> bool:
    head = {token.text for token in takewhile(lambda token: token.text != "=", item)}
    return item[-1].text == ";" and head.isdisjoint(("const", "typedef", "using", "enum", "struct"))


def _without_template(item: list[Token], types: set[str]) -> list[Token]:
    """Marks the types that a helper's arguments will give, and adds them to `types`."""
    if item[0].text != "template" or _text(item, 1) != "<":
        return item
    end = closing(item, 1)
    kinds, names = ({token.text for token in item[start:end:3]} for start in (2, 3))
    if "map" in _declared(item) or not kinds <= {"typename", "class"} or end % 3 != 1:
        advice = "write the function with the types and values that you use"
        raise BadInput(f"line {item[0].line}: this template has no real types; {advice}")
    types |= {DEDUCED + name for name in names}
    return [t._replace(text=DEDUCED + t.text) if t.text in names else t for t in item[end + 1 :]]


def _as_c(item: list[Token], types: set[str]) -> list[Token]:
    """Rewrites casts, references and `using`. It adds the names of new types to `types`."""
    item = list(item)
    position = 0
    while position < len(item):
        token, line = item[position], item[position].line
        before, following, after = (_text(item, position + step) for step in (-1, 1, 2))
        rest = range(position, len(item))
        end = 0
        if token.text in ("using", "typedef"):
            end = next((n for n in rest if item[n].text == ";"), len(item) - 1)
        if token.text == "using" and after == "=":
            meaning = [*item[position + 3 : end], item[position + 1]]
            item[position:end] = [Token("typedef", line), *meaning]
            continue
        if token.text == "using":
            del item[position : end + 1]
            continue
        if token.text == "typedef":
            types.add(item[end - 1].text)
        elif token.text == "static_cast" and following == "<":
            end = closing(item, position + 1)
            _cast(item, position, item[position + 2 : end], end + 1)
        elif token.text in ("min", "max") and following == "<" and after in types:
            _cast_operands(item, position + 1)
        elif token.text in types and following == "(" and before not in types:
            _cast(item, position, [token], position + 1)
        elif token.text == "&" and (before in types or before == "const"):
            item[position : position + 1] = words("* restrict", line)
        elif token.text in _UNSUPPORTED:
            raise BadInput(f"line {line}: {_UNSUPPORTED[token.text]}")
        position += 1
    return item


def _cast(item: list[Token], start: int, type: list[Token], operand: int) -> None:
    line = item[start].line
    if _text(item, operand) != "(":
        raise BadInput(f"line {line}: a cast needs its operand in brackets")
    item.insert(closing(item, operand), Token(")", line))
    item[start:operand] = [*words("( (", line), *type, Token(")", line)]


def _cast_operands(item: list[Token], start: int) -> None:
    """`<T>(a, b)` becomes `((T)(a), (T)(b))`."""
    line, end = item[start].line, closing(item, start)
    if _text(item, end + 1) != "(":
        raise BadInput(f"line {line}: a call needs its operands in brackets")
    last, depth = closing(item, end + 1), 0
    opening = [*words("(", line), *item[start + 1 : end], *words(") (", line)]
    inside = list(opening)
    for token in item[end + 2 : last]:
        depth += (token.text == "(") - (token.text == ")")
        parting = token.text == "," and not depth
        inside += [*words(") ,", line), *opening] if parting else [token]
    item[start:last] = [*words("(", line), *inside, *words(")", line)]


class _Lexer(c_lexer.CLexer):  # type: ignore[misc]
    """Some of pycparser's errors have no line, so this keeps the last that it read."""

    line = 1

    def token(self) -> Any:
        token = super().token()
        self.line = token.lineno if token else self.line
        return token


def parse(tokens: list[Token], known_types: Sequence[str] = ()) -> list[c_ast.Node]:
    """What it gives pycparser has each token on its own line, so that errors point to a token."""
    opening = "".join(f"typedef int {name};" for name in known_types)
    parser = c_parser.CParser(lexer=_Lexer)
    try:
        tree = parser.parse("\n".join([opening, *(token.text for token in tokens)]))
    except c_parser.ParseError as error:
        assert isinstance(parser.clex, _Lexer)
        place = re.match(r":(\d+)", str(error))
        position = min(max(0, (int(place[1]) if place else parser.clex.line) - 2), len(tokens) - 1)
        raise _syntax_error(tokens, position, known_types) from error
    nodes = list(tree.ext[len(known_types) :])
    waiting = list(nodes)
    coords = {}
    while waiting:
        waiting += (node := waiting.pop())
        coords[id(node.coord)] = node.coord
    for coord in filter(None, coords.values()):
        coord.line = tokens[max(0, coord.line - 2)].line
    return nodes


def _syntax_error(tokens: list[Token], position: int, known: Sequence[str]) -> BadInput:
    line = tokens[position].line
    near = [token.text for token in tokens[max(0, position - 4) : position + 3]]
    for name, following in pairwise(near):
        if name.isidentifier() and following.isidentifier() and name not in {*known, *_WORDS}:
            cause = "is not a known type or macro; headers are not read, so define it in the file"
            return BadInput(f"line {line}: `{name[:40]}` {cause}")
    text = " ".join(near).replace(AUTO, "auto").replace(DEDUCED, "")
    advice = next((f"; {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, text)), "")
    return BadInput(f"line {line}: this cannot be read as C: `{text[-60:]}`{advice}")


def declarations(tokens: list[Token]) -> list[c_ast.Node]:
    """`map`, and whatever it uses."""
    named = (n for n, token in enumerate(tokens) if token.text == "namespace")
    namespaces = {"std", "cuda", *(_text(tokens, n + 1) for n in named)}
    types = {*KEYWORDS, *_TYPE_NAMES}
    items = _needed(list(_items(list(_plain(tokens, namespaces)))))
    own = {name for item in items for name in _declared(item)} - types
    for position, token in enumerate(tokens):
        if token.text == "std" and (name := _text(tokens, position + 2)) in own:
            raise BadInput(f"line {token.line}: `{name}` is both std's and the file's; rename it")
    if sum(map(len, items)) > MAX_OPERATIONS:
        raise BadInput(f"map and what it uses have more than {MAX_OPERATIONS:,} tokens")
    plain = [token for item in items for token in _as_c(_without_template(item, types), types)]
    deduced = (name for name in types if name.startswith(DEDUCED) and name.isidentifier())
    return parse(plain, sorted({*_TYPE_NAMES, *deduced}))
