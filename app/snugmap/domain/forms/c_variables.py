"""The variables of pasted C, as its declarations and assignments leave them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from snugmap.domain.c_text import Token, Tokens, spelled
from snugmap.domain.forms.arithmetic import Unsupported, truth
from snugmap.domain.forms.c_expressions import (
    Expressions,
    ReadsData,
    Value,
    chosen,
    parse,
    type_named,
)
from snugmap.domain.forms.c_statements import (
    ASSIGNMENTS,
    declaration,
    declared_names,
    handed_out,
    written,
)
from snugmap.domain.forms.c_tokens import after_group, refusal, split
from snugmap.domain.forms.reading import Reading, products_of
from snugmap.errors import BadInput
from snugmap.ir.expr import Expr, Type

MAX_PIECES = 300
CARRIED = "carries {} from one round to the next; compute it from the loop variables"
_LOST = "changes {} in a way that cannot be followed"


class TooMuchCode(Exception):
    """Not a BadInput, which would wait in a variable."""


@dataclass(frozen=True)
class Slot:
    """A refusal is raised only if the geometry comes to depend on the variable."""

    type: Type | None = Type.I32  # None: not an integer
    value: Value | BadInput | None = None  # None: a parameter
    words: str = ""  # of its declared type

    def converted(self, value: Value | BadInput) -> Value | BadInput:
        """As an assignment leaves it."""
        if isinstance(value, BadInput) or not self.type:
            return value
        if "bool" in self.words.split():
            return Value(truth(value.expr), Type.I32, value.wraps)
        if re.search(r"unsigned (char|short)|\b[uU](int|INT)?(8|16|char|short)", self.words):
            value = Value(value.expr, Type.U32, value.wraps).exactly()
        return value.to(self.type)


class Variables:
    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.slots: dict[str, Slot] = {}
        self.in_loop = False
        self._pieces = 0

    def look_up(self, name: str, slots: dict[str, Slot] | None = None) -> Value:
        slots = self.slots if slots is None else slots
        slot = slots.get(name, Slot())
        for dot in re.finditer(r"\.", "" if name in slots else name):
            owner = slots.get(name[: dot.start()], Slot()).value
            if isinstance(owner, BadInput):
                raise ReadsData(str(owner))
            if owner and owner.expr.names() & {*self.reading.variables}:
                raise ReadsData(f"loops: `{name}` reads data that differs from round to round")
        if isinstance(slot.value, BadInput):
            raise slot.value.with_traceback(None)
        if slot.type is None:
            raise ReadsData(f"loops: `{name}` is not an integer, so it cannot bound a loop")
        return slot.value or Value(self.reading.parameter(name), slot.type)

    def reader(self, tokens: Tokens) -> Expressions:
        self._pieces += 1
        if self._pieces > MAX_PIECES:
            raise TooMuchCode(f"has more than {MAX_PIECES} expressions before its innermost body")
        return Expressions(self.reading, self.look_up, tokens)

    def read(self, tokens: Tokens) -> Value:
        return self.reader(tokens).read(parse(tokens))

    def store(self, name: str, value: Value | BadInput) -> None:
        """Before the loops, a value that cannot be followed is a parameter under its own name."""
        slot = self.slots.get(name, Slot())
        is_open = not self.in_loop and name not in self.reading.aliases
        is_known = slot.type and isinstance(value, Value) and _only_squares(value.expr)
        kept = None if is_open and not is_known else slot.converted(value)
        self.slots[name] = replace(slot, value=kept)

    def spoil(self, names: Iterable[str], tokens: Tokens, cause: str) -> None:
        for name in sorted(names):
            self.store(name, ReadsData(str(refusal(tokens, cause.format(name)))))

    def lose_track(self, tokens: Tokens, but: Iterable[str] = ()) -> None:
        """Of what the tokens change. A call in a loop is taken to leave its bounds alone."""
        in_use = {*self.reading.variables, *self.reading.aliases} if self.in_loop else set()
        changed = written(tokens) | (handed_out(tokens) - in_use)
        self.spoil(changed - {*but}, tokens, _LOST)

    def run(self, tokens: Tokens) -> None:
        """Follows a declaration or an expression statement."""
        found = declaration(tokens)
        for part in filter(None, split(found[1] if found else tokens, ",")):
            if found:
                self._declare(found[0], part)
                self.lose_track(part, but=declared_names(tokens))
            elif (update := _update(part)) and len(changed := written(part)) == 1:
                value = self._attempt(update)
                self.lose_track(part, but=changed)
                self.store(changed.pop(), value)
            else:  # which may be a declaration of an unknown shape
                self.lose_track(part)
                self.spoil(re.findall(r" ([\w.]+) = ", spelled(part)), part, _LOST)

    def declare_arguments(self, head: Tokens) -> None:
        """Takes the types from a function's head. A default value leaves a parameter open."""
        position = 0
        while position < len(head):
            start, position = position, after_group(head, position)
            for argument in split(head[start + 1 : position - 1], ","):
                if declaration(argument):
                    self.run(split(argument, "=")[0])

    def _attempt(self, tokens: Tokens) -> Value | BadInput:
        try:
            return self.read(tokens)
        except BadInput as error:
            return error

    def _declare(self, words: str, part: Tokens) -> None:
        position = next((n for n, token in enumerate(part) if token.is_name), None)
        if position is None:
            return
        name, rest = part[position].text, part[position + 1 :]
        opening = rest[0].text if rest else ""
        written_type = words + spelled(part[:position])
        if "const" in words.split():  # a constant reference is as good as a value
            written_type = written_type.replace("&", "")
        type = None if opening == "[" else type_named(written_type)
        initial = rest[1:] if opening == "=" else rest[1:-1]
        value: Value | BadInput = ReadsData(str(refusal(part, "has no integer value here")))
        target = re.fullmatch(r"(?:& )?(\w+)", spelled(initial).strip())
        if target and re.search(r"[&*]", written_type) and type_named(re.sub(r"[&*]", "", words)):
            cause = f"gives {target[1]} a second name, so its changes cannot be followed"
            self.slots[target[1]] = Slot(value=ReadsData(str(refusal(part, cause))))
        if initial:
            value = self._attempt(initial)
        if isinstance(value, Value) and type is None:
            value = refusal(part, "is not an integer, so the loops cannot depend on it")
        elif isinstance(value, Value) and "auto" in words.split():
            type = value.type
        if self.in_loop and re.search(r"\bstatic\b", words) and "const" not in words:
            value = ReadsData(str(refusal(part, CARRIED.format(name))))
        self.slots[name] = Slot(type, words=words)
        self.store(name, value)

    def merge(self, test: Value | BadInput, taken: dict[str, Slot], tokens: Tokens) -> None:
        """Joins the variables after a branch of an `if` with these, from after the other."""
        skipped, self.slots = self.slots, dict(self.slots)
        for name in taken | skipped:
            if taken.get(name) is skipped.get(name):
                continue
            try:
                if isinstance(test, BadInput):
                    raise test
                arms = (self.look_up(name, slots) for slots in (taken, skipped))
                value: Value | BadInput = chosen(test, *arms)
            except BadInput as error:
                value = error
            except Unsupported as cause:
                value = refusal(tokens, str(cause))
            self.store(name, value)


def _only_squares(value: Expr) -> bool:
    return all(product.args[0].same(product.args[1]) for product in products_of(value))


def _bracketed(tokens: Tokens) -> list[Token]:
    return [tokens[0]._replace(text="("), *tokens, tokens[0]._replace(text=")")]


def _update(part: Tokens) -> Tokens | None:
    """The new value that `x = y`, `x += y` or `x++` gives x."""
    texts = [token.text for token in part]
    if len(part) == 2 and (step := {"++", "--"}.intersection(texts)):
        name = part[texts[0] in step]
        return [name, name._replace(text=step.pop()[0]), name._replace(text="1")]
    if len(part) < 3 or not part[0].is_name or texts[1] not in ASSIGNMENTS:
        return None
    if texts[1] == "=":
        return part[2:]
    return [part[0], part[1]._replace(text=texts[1][:-1]), *_bracketed(part[2:])]
