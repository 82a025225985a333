"""Finds the statements among C tokens, without needing to understand what each one holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from snugmap.domain.c_text import Tokens, spelled
from snugmap.domain.forms.c_tokens import after_group, refusal, split
from snugmap.domain.syntax import MAX_DEPTH

JUMPS = ("continue", "break", "return", "goto")
_NOT_TYPES = (*JUMPS, "delete", "throw", "case", "using", "new")
_HEADS = ("for", "if", "while", "switch")
ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")
# The other ways to change a variable. Each captures a list that holds its name.
_CHANGES = (
    r"(?:^| )(?:swap|SWAP|tie) \( ((?:[\w.]+ , )*[\w.]+) \)",
    r"(?:^| )auto (?:const )?(?:&+ )?\[ ([\w ,]+) \]",
    r"(?:^| )([\w.]+)\.(?:(?:push|pop|emplace)(?:_back|_front)?|insert|erase|resize|clear) \(",
    r"(?:\+\+|--) \( ([\w.]+) \)(?! [\[.]| ->)",
    r"(?<!\w) \( ([\w.]+) \) (?:\+\+|--|[-+]?= )",
)


@dataclass(frozen=True, eq=False)
class Statement:
    """`other` has a head and a body that are not read: a while, a switch, or a function."""

    kind: Literal["simple", "block", "if", "for", "other"]
    tokens: Tokens  # a simple one's are without the semicolon
    head: Tokens = ()  # in the parentheses of an if or a for; before the body of an other
    parts: tuple["Statement", ...] = ()

    @property
    def word(self) -> str:
        return self.tokens[0].text if self.tokens else ""

    @property
    def opening(self) -> Tokens:
        """What a message shows of it."""
        return (
            self.tokens[: len(self.head) + 3]
            if self.kind in ("if", "for")
            else self.head or self.tokens
        )

    @cached_property
    def has_loop(self) -> bool:
        return self.kind == "for" or (self.kind != "other" and any(p.has_loop for p in self.parts))

    @property
    def repeats(self) -> bool:
        """Whether it is a loop of any kind."""
        is_macro = self.kind == "other" and _macro_loop(self.tokens, 0)
        return is_macro or self.word in ("for", "while", "do")

    def changes(self) -> set[str]:
        """The variables from outside it that it writes."""
        if self.kind == "simple" or self.word == "do":
            return written(self.tokens)
        own = set(declared_names(self.head) if self.kind == "for" else ())
        names = written(self.head) - own
        for part in self.parts:
            own.update(declared_names(part.tokens) if part.kind == "simple" else ())
            names |= part.changes() - own
        return names

    def walk(self) -> Iterator["Statement"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def jumps(self) -> list["Statement"]:
        """The jumps that leave it."""
        if self.kind == "simple":
            return [self] if self.word in JUMPS else []
        caught = {"switch": ["break"]} | dict.fromkeys(
            ("for", "while", "do"), ("break", "continue")
        )
        inner = (jump for part in self.parts for jump in part.jumps())
        return [jump for jump in inner if jump.word not in caught.get(self.word, ())]

    def flattened(self) -> list["Statement"]:
        """What a block holds, without empty statements."""
        return [s for s in (self.parts if self.kind == "block" else [self]) if s.tokens]


def written(tokens: Tokens) -> set[str]:
    """The names that the tokens change, other than by declaring them."""
    lists = (found for change in _CHANGES for found in re.findall(change, spelled(tokens)))
    names = set(re.findall(r"[\w.]+", " ".join(lists)))
    texts = ["", *(token.text for token in tokens), ""]
    for position, token in enumerate(tokens):
        before, after = texts[position], texts[position + 2]
        declared = position > 0 and tokens[position - 1].is_name and before not in ("else", "do")
        assigned = after in ASSIGNMENTS and not declared and before not in ("*", ".", "->")
        stepped = after in ("++", "--") or (before in ("++", "--") and after != "[")
        if token.is_name and (assigned or stepped):
            names.add(token.text)
    return names


def handed_out(tokens: Tokens) -> set[str]:
    """The names that a call or a stream may fill, as in scanf("%d", &n) and cin >> n."""
    text = spelled(tokens)
    is_input = re.match(r"(! )?(\( )?(cin >>|[\w.]+( >> [\w.]+)+( \))?$)", text)
    return set(re.findall(r">> ([\w.]+)" if is_input else r"[(,] & ([\w.]+) (?=[,)])", text))


def declaration(tokens: Tokens) -> tuple[str, Tokens] | None:
    """The type and what follows it, if the tokens declare something."""
    shape = "".join("n" if token.is_name else token.text[0] for token in tokens[:40])
    found = re.match(r"(n+(?:<[^=;()]*>(?::n)?)?[*&n]*?)([*&]*n)(?:[=,\[({]|$)", shape)
    if not found or tokens[0].text in _NOT_TYPES or tokens[found.end(1)].text.endswith("="):
        return None
    if found[1] != "n" * len(found[1]) and "=" in spelled(tokens[: found.end(2)]):
        return None
    return spelled(tokens[: found.end(1)]), tokens[found.end(1) :]


def declared_names(tokens: Tokens) -> list[str]:
    found = declaration(tokens)
    parts = split(found[1], ",") if found else []
    return [name for part in parts for name in [t.text for t in part if t.is_name][:1]]


def _macro_loop(tokens: Tokens, start: int) -> bool:
    """As in FOR_EACH(i, n) { ... }, where the text does not define the macro."""
    shape = "".join("n" if token.is_name else token.text for token in tokens[start : start + 4])
    if shape != "n(n," or tokens[start].text in _HEADS:
        return False
    end = after_group(tokens, start + 1)
    return any(token.is_name or token.text == "{" for token in tokens[end : end + 1])


def parse_block(tokens: Tokens, depth: int = 0) -> tuple[Statement, ...]:
    statements, position = [], 0
    while position < len(tokens):
        statement, position = _parse(tokens, position, depth)
        statements.append(statement)
    return tuple(statements)


def _parse(tokens: Tokens, start: int, depth: int) -> tuple[Statement, int]:
    """Gives the position after it too. A body that is missing at the end counts as empty."""

    def text(position: int) -> str:
        return tokens[position].text if position < len(tokens) else ""

    word = text(start)
    if depth > MAX_DEPTH and word:
        raise refusal(tokens[start:], f"is nested more than {MAX_DEPTH} deep")
    if word == "{":
        end = after_group(tokens, start)
        parts = parse_block(tokens[start + 1 : end - 1], depth + 1)
        return Statement("block", tokens[start:end], (), parts), end
    if word == "do":
        body, end = _parse(tokens, start + 1, depth + 1)
        _, end = _parse(tokens, end, depth + 1)
        return Statement("other", tokens[start:end], tokens[start : start + 1], (body,)), end
    opening = start + 1 + (text(start + 1) == "constexpr")
    if word == "for" and text(opening) != "(":
        raise refusal(tokens[start : start + 4], "must be C, as in for (start; condition; step)")
    if word == "else":
        raise refusal(tokens[start : start + 1], "follows no if")
    if (word not in _HEADS or text(opening) != "(") and not _macro_loop(tokens, start):
        return _parse_plain(tokens, start, depth)
    closing = after_group(tokens, opening)
    head = tokens[opening + 1 : closing - 1]
    body, end = _parse(tokens, closing, depth + 1)
    if word == "if":
        otherwise = Statement("simple", ())
        if text(end) == "else":
            otherwise, end = _parse(tokens, end + 1, depth + 1)
        return Statement("if", tokens[start:end], head, (body, otherwise)), end
    texts = {token.text for token in head}
    if word == "for" and (";" in texts or ":" not in texts):
        return Statement("for", tokens[start:end], head, (body,)), end
    return Statement("other", tokens[start:end], tokens[start:closing], (body,)), end


def _parse_plain(tokens: Tokens, start: int, depth: int) -> tuple[Statement, int]:
    position = start
    while position < len(tokens) and (word := tokens[position].text) != ";":
        opens = [token.text for token in tokens[position + 1 : position + 2]] == ["("]
        if position > start and (word in JUMPS or (opens and word in _HEADS)):
            if tokens[start].text in JUMPS or written(tokens[start:position]):
                raise refusal(tokens[start:position], "lacks its semicolon")
            return _parse(tokens, position, depth)  # after a label, _Pragma or a macro like it
        end = after_group(tokens, position)
        is_value = [token.text for token in tokens[end : end + 1]] in ([";"], [","])
        if word == "{" and (not is_value or any(t.text == "for" for t in tokens[position:end])):
            body, end = _parse(tokens, position, depth + 1)
            return Statement("other", tokens[start:end], tokens[start:position], (body,)), end
        position = end
    return Statement("simple", tokens[start:position]), min(position + 1, len(tokens))
