"""The tokens of a pasted loop nest, with the macros and type names that it defines expanded."""

import re
from itertools import groupby, pairwise

from snugmap.domain.c_text import CLOSERS, Macros, Token, Tokens, spelled, split_lines
from snugmap.domain.syntax import MAX_DEPTH
from snugmap.errors import BadInput

MAX_TOKENS = 20_000

_SPELLINGS = {"and": "&&", "or": "||", "not": "!", "true": "1", "false": "0"}
_TYPE_NAME = re.compile(r"typedef ([\w. ]+) (\w+) ;|using (\w+) = ([\w. ]+) ;")


def refusal(tokens: Tokens, cause: str) -> BadInput:
    text = "".join(f" {t.text}" if t.spaced else t.text for t in tokens[:70]).lstrip()
    return BadInput(f"loops, line {tokens[0].line}: `{text[:70]}` {cause}")


def after_group(tokens: Tokens, start: int) -> int:
    """The position after the token at `start`, or after the whole bracket that it opens."""
    wanted: list[str] = []
    for position in range(start, len(tokens)):
        text = tokens[position].text
        if text in CLOSERS:
            wanted.append(CLOSERS[text])
            if len(wanted) > MAX_DEPTH:
                raise refusal(tokens[position:], f"is nested more than {MAX_DEPTH} deep")
        elif text in CLOSERS.values() and (not wanted or wanted.pop() != text):
            raise refusal([tokens[position]], "closes no bracket of its kind")
        if not wanted:
            return position + 1
    raise refusal([tokens[start]], "is never closed")


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    """At the separators that no bracket holds."""
    cuts, position = [-1], 0
    while position < len(tokens):
        if tokens[position].text == separator:
            cuts.append(position)
        position = after_group(tokens, position)
    return [tokens[start + 1 : end] for start, end in pairwise([*cuts, len(tokens)])]


def tokenize(source: str) -> list[Token]:
    try:
        return _without_type_names(_simplified(_preprocessed(source)))
    except BadInput as error:
        raise BadInput(f"loops, {error}") from error


def _preprocessed(source: str) -> list[Token]:
    """A fragment's conditions cannot be evaluated, so what they enclose is only marked."""
    macros, pending, depth = Macros(MAX_TOKENS), [], 0
    result: list[Token] = []
    for line in split_lines(source):
        directive = line[1].text if line[1:] else ""
        if line[0].text != "#":
            pending += [token._replace(conditional=depth > 0) for token in line]
        elif directive in ("if", "ifdef", "ifndef", "endif"):
            depth += -1 if directive == "endif" else 1
        elif directive in ("define", "undef") and len(line) > 2:
            result += macros.expand(pending)
            pending = []
            macros.undefine(line[2].text)
            # Under an #if it may have another value. A GNU ({ }) stands for min and the like.
            if directive == "define" and not depth and "( {" not in spelled(line):
                macros.define(line[2].text, line[3:])
    return result + macros.expand(pending)


def _simplified(tokens: Tokens) -> list[Token]:
    """A dotted name becomes one token, so that `p->size` can be a parameter."""
    paths: list[list[Token]] = []
    for token in tokens:
        is_member = token.is_name and len(paths) > 1 and paths[-2][0].is_name
        if is_member and paths[-1][0].text in (".", "->", "::"):
            paths.pop()
            paths[-1].append(token)
        else:
            paths.append([token])
    result = []
    for path in paths:
        text = re.sub(r"^(this|std)\.", "", ".".join(token.text for token in path))
        result.append(path[0]._replace(text='""' if '"' in text else _SPELLINGS.get(text, text)))
    return result


def _without_type_names(tokens: Tokens) -> list[Token]:
    names = Macros(MAX_TOKENS)
    result: list[Token] = []
    for _, group in groupby(tokens, lambda token: token.line):
        line = list(group)
        if match := _TYPE_NAME.fullmatch(spelled(line)):
            names.define(match[2] or match[3], line[1:-2] if match[2] else line[3:-1])
        else:
            result += names.expand(line)
    return result
