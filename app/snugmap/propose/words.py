"""The `describe` protocol: the question that turns words into a spec, and how to read a reply."""

import ast
import json
import keyword
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from snugmap.domain.catalogue import catalogue_files
from snugmap.domain.names import check_name
from snugmap.domain.spec import MAX_VARIABLES, Spec, load_spec, read_spec
from snugmap.domain.syntax import ExpressionReader
from snugmap.errors import BadInput, TooLarge
from snugmap.propose.interview import prompt
from snugmap.propose.model import Question

MAX_CHARACTERS = 500
_MAX_TOKENS = 250  # the twenty cells of a sponge fit
_EXAMPLES = 2
_FUNCTIONS = ("abs", "min", "max")
_FILLERS = """
    a all an and are as at by each every for from in is its of on or that the their to where which
    whose with
"""


def _list_of(items: dict[str, Any], least: int, most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": least, "maxItems": most}


def _table_of(**properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


_EXPRESSION = {"type": "string", "pattern": "^[-A-Za-z0-9_ <>=!+*/%(),]+$"}
_NAMES = _list_of({"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9_]*$"}, 1, MAX_VARIABLES)
_PLAIN = _table_of(vars=_NAMES, where=_EXPRESSION)
_ORDERED = _table_of(vars=_NAMES, where=_EXPRESSION, order=_list_of(_EXPRESSION, 1, MAX_VARIABLES))
_FRACTAL = _table_of(
    scale={"type": "integer"}, cells=_list_of(_list_of({"type": "integer"}, 1, 3), 2, 64)
)
_SCHEMA = _table_of(spec={"anyOf": [_PLAIN, _ORDERED, _FRACTAL]})


def tidy(typed: str) -> str:
    """The words on one line, without what is invisible in them."""
    words = " ".join(typed.split())
    if len(words) > MAX_CHARACTERS:
        raise TooLarge(
            f"the words have {len(words):,} characters; the limit is {MAX_CHARACTERS}. "
            "Describe the geometry alone, or write its spec"
        )
    if re.search(r"[\ud800-\udfff]", words):
        raise BadInput("the words are not UTF-8")
    words = "".join(c for c in words if unicodedata.category(c) not in ("Cc", "Cf")).strip()
    if not any(map(str.isalnum, words)):
        raise BadInput('the words are missing; describe a geometry, as in "pairs at most w apart"')
    return words


def question(words: str, examples: Sequence[Spec], sample: int) -> Question:
    """The first sample is the likeliest reply. Tidy words have no line that could name a role."""
    # A tokenizer would take <|im_end|> or [INST] for the end of the user's turn.
    text = re.sub(r"<(?![ =])|\[(?=/?[A-Z_]{4})", r"\g<0> ", words)
    shown = [(_caption(spec), _as_reply(spec)) for spec in reversed(examples)]
    messages = prompt("describe", words=text, related=shown)
    return Question(messages, _SCHEMA, _MAX_TOKENS, 0.8 if sample else 0.0, seed=sample)


def keywords(words: str) -> list[str]:
    fillers = _FILLERS.split()
    return [word for word in re.findall(r"[a-z0-9]+", words.lower()) if word not in fillers]


def related(words: str) -> list[Spec]:
    """The catalogue's entries whose captions share the most and the rarest words, best first."""

    def stems(text: str) -> set[str]:
        return {word.removesuffix("s") for word in keywords(text) if len(word) > 2}

    specs = [load_spec(path) for path in catalogue_files().values()]
    specs = [s for s in specs if not (s.form or s.fixed or s.lengths or (s.cells and s.order))]
    captions = {spec.name: stems(_caption(spec)) for spec in specs}
    uses, wanted = Counter(stem for caption in captions.values() for stem in caption), stems(words)

    def likeness(spec: Spec) -> float:
        caption = captions[spec.name]
        shared = math.fsum(math.log(len(specs) / uses[stem]) for stem in caption & wanted)
        return shared / math.sqrt(len(caption))

    return sorted(filter(likeness, specs), key=likeness, reverse=True)[:_EXAMPLES]


def _caption(spec: Spec) -> str:
    return f"{spec.name.replace('_', ' ')}: {spec.description}"


def _as_reply(spec: Spec) -> str:
    document = spec.document()
    draft = {key: document[key] for key in ("vars", "where", "order") if key in document}
    return json.dumps({"spec": document.get("fractal", draft)})


def name_for(words: str) -> str:
    first = re.findall(r"[a-z0-9]+", re.split(r"[,:;]", words.lower())[0])
    first = list(dropwhile(_FILLERS.split().__contains__, first))[:5]
    while first and first[-1] in _FILLERS.split():
        first.pop()
    name = "_".join(first)
    try:
        return check_name(name, "name")
    except BadInput:
        return "draft"


def read_draft(reply: str, words: str) -> Spec:
    """Every name in the condition that is not a coordinate is a parameter."""
    try:
        draft = json.loads(reply)["spec"]
        if "cells" in draft:
            geometry = {"fractal": draft}
        else:
            names = dict.fromkeys(_names_in(draft["where"]))
            geometry = {
                "vars": draft["vars"],
                "params": [name for name in names if name not in draft["vars"]],
                "where": draft["where"],
                "order": draft.get("order"),
            }
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise BadInput("the reply is not JSON of the shape that was asked for") from error
    return read_spec({"name": name_for(words), "description": words} | geometry)


def bracketed(spec: Spec) -> Spec:
    """Reads `a and b and c or d` as `a and b and (c or d)`, which a small model often means."""
    match ExpressionReader("where", {}).expression(spec.where):
        case ast.BoolOp(ast.Or(), [ast.BoolOp(ast.And(), [*bounds, first]), *others]):
            either = ast.BoolOp(ast.Or(), [first, *others])
            return replace(spec, where=ast.unparse(ast.BoolOp(ast.And(), [*bounds, either])))
    return spec


def _names_in(expression: str) -> list[str]:
    names = re.findall(r"\b[A-Za-z_]\w*", expression)
    return [name for name in names if name not in _FUNCTIONS and not keyword.iskeyword(name)]


def left_out(spec: Spec, words: str) -> list[str]:
    """The letters that stand alone in the words, as sizes do, and that the draft does not use."""
    letters = re.findall(r"(?<![\w'’.-])[b-zB-HJ-Z](?![\w'’]|[-.][A-Za-z])", words)  # noqa: RUF001
    used = (*spec.variables, *spec.parameters)
    return [] if spec.cells else [name for name in dict.fromkeys(letters) if name not in used]
