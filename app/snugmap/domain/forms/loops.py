"""Reads a C loop nest: its loops, the guards between them, and nothing of the work inside."""

from collections.abc import Sequence

from pycparser import c_ast

from snugmap.domain.c_text import Tokens
from snugmap.domain.forms.arithmetic import truth
from snugmap.domain.forms.c_expressions import Expressions, Node, ReadsData, Value, parse
from snugmap.domain.forms.c_statements import (
    JUMPS,
    Statement,
    declaration,
    declared_names,
    parse_block,
    written,
)
from snugmap.domain.forms.c_tokens import refusal, tokenize
from snugmap.domain.forms.c_variables import Slot, TooMuchCode, Variables
from snugmap.domain.forms.iterations import Level, settle
from snugmap.domain.forms.loop_heads import enter_loop
from snugmap.domain.forms.reading import Reading
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.expr import Expr

# The conditions of the `if`s around a statement, each with the outcome that leads there.
Path = tuple[tuple[Statement, Expr, BadInput | None], ...]


def read_loops(reading: Reading) -> None:
    nest = _Nest(reading)
    try:
        nest.start(parse_block(tokenize(reading.given.source)))
    except TooMuchCode as cause:
        raise BadInput(f"loops: {cause}; leave out those that the loops do not need") from None
    settle(reading, nest.levels)


class _Nest:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._variables = reading, Variables(reading)
        self.levels = [Level()]  # the first is for the guards around all the loops
        self._innermost = False
        self._doubted = False  # whether data decides if the next statement is reached

    def start(self, statements: Sequence[Statement]) -> None:
        """Goes into the function or the namespace that holds the nest, if there is one."""
        holders = [s for s in statements if any(part.kind == "for" for part in s.walk())]
        if not holders:
            raise BadInput("loops: has no loop of the form for (start; condition; step)")
        if len(holders) > 1 or holders[0].has_loop:
            return self._descend(statements, holders)
        (holder,) = holders
        if holder.kind != "other" or holder.repeats or holder.word == "switch":
            remedy = "give only the `for` loops inside it, or write it as one"
            raise refusal(holder.opening, f"cannot be read; {remedy}")
        for statement in statements[: statements.index(holder)]:
            if statement.kind == "simple":
                self._run(statement, ())
        for statement in statements:
            if statement.kind == "other" and statement is not holder:  # which may set a global
                self._variables.lose_track(statement.tokens)
        self._variables.declare_arguments(holder.head)
        return self.start(holder.parts[0].flattened())

    def _descend(self, statements: Sequence[Statement], holders: Sequence[Statement] = ()) -> None:
        holders = holders or [statement for statement in statements if statement.has_loop]
        if not holders:
            return self._body(statements)
        if len(holders) > 1:
            raise self._beside(*holders[:2])
        (holder,) = holders
        position = statements.index(holder)
        for statement in statements[:position]:
            self._run(statement, ())
        for later in statements[position + 1 :] if self._variables.in_loop else ():
            for jump in later.jumps():
                if jump.word != "continue":
                    raise refusal(jump.tokens, "ends a loop early; put that in its condition")
        if holder.kind == "for":
            self.levels.append(Level(enter_loop(self._reading, self._variables, holder)))
            return self._descend(holder.parts[0].flattened())
        if holder.kind == "block":
            return self._descend(holder.flattened())
        if all(part.has_loop for part in holder.parts):
            raise self._beside(*holder.parts)
        return self._descend(self._enter(holder, holder.parts[0].has_loop))

    def _beside(self, *holders: Statement) -> BadInput:
        first, second = (next(s for s in h.walk() if s.kind == "for") for h in holders)
        cause = f"stands beside the loop on line {first.tokens[0].line}, and not inside it"
        return refusal(
            second.opening, f"{cause}; keep one of them, or neither if they are the body"
        )

    def _body(self, statements: Sequence[Statement]) -> None:
        """Its guards are an `if` around all its work, and jumps that come before any work."""
        self._innermost = True
        own: set[str] = set()
        for position, statement in enumerate(statements):
            last = position == len(statements) - 1
            own.update(declared_names(statement.tokens) if statement.kind == "simple" else ())
            if last and statement.kind == "block":
                return self._body(statement.flattened())
            if last and statement.kind == "if":
                then, otherwise = statement.parts
                works = [
                    not _jumps_away(then),
                    bool(otherwise.tokens) and not _jumps_away(otherwise),
                ]
                if not any(works):
                    return self._run(statement, ())
                if not all(works):
                    return self._body(self._enter(statement, works[0]))
            if last or not _prepares(statement, own):
                return self._leave_out(statements[position:])
            self._run(statement, ())
        return None

    def _leave_out(self, work: Sequence[Statement]) -> None:
        """Notes what a reader of the code might have expected to shape the geometry."""
        for statement in work:
            loops = [s for s in statement.walk() if s.repeats]
            for found in [*loops[:1], *statement.jumps()]:
                self._note(found.opening)
        if not self._doubted:
            pending = list(self.levels[-1].pending)
            self._refuse_exits(work)
            self.levels[-1].pending = pending

    def _refuse_exits(self, work: Sequence[Statement]) -> None:
        """An exit that no data decides would shape the geometry, wherever it stands."""
        exits = [n for n, s in enumerate(work) if any(j.word != "continue" for j in s.jumps())]
        for statement in work[: max(exits, default=-1) + 1]:
            if statement.word in JUMPS and statement.word != "continue":
                cause = "ends a loop after some of its work; put that in the loop's condition"
                raise refusal(statement.tokens, cause)
            if statement.kind == "simple" and declaration(statement.tokens):
                self._variables.run(statement.tokens)
            elif statement.kind == "if" and not self._test(statement, True, True)[1]:
                for part in statement.parts:
                    self._refuse_exits(part.flattened())
            else:
                self._variables.lose_track(statement.tokens)

    def _note(self, tokens: Tokens) -> None:
        note = str(refusal(tokens, "counts as part of the body, and does not shape the map"))
        if note not in self._reading.notes and len(self._reading.notes) < 10:
            self._reading.notes.append(note)

    def _test(
        self, branch: Statement, outcome: bool, doubtful: bool
    ) -> tuple[Expr, BadInput | None]:
        """Where an `if` has this outcome, taking that for `doubtful` if data decides it."""
        doubts: list[BadInput] = []

        def holds(reader: Expressions, node: Node, wanted: bool) -> Expr:
            try:
                value = reader.read(node)
                if self._innermost and self._is_foreign(value.expr):
                    raise ReadsData(str(reader.refuse(node, "is not known to the loops")))
            except ReadsData as error:
                doubts.append(error)
            else:
                self.levels[-1].pending.append((value.wraps, branch.opening))
                return truth(value.expr) if wanted else ~truth(value.expr)
            if isinstance(node, c_ast.UnaryOp) and node.op == "!":
                return holds(reader, node.expr, not wanted)
            if isinstance(node, c_ast.BinaryOp) and node.op in ("&&", "||"):
                sides = [holds(reader, side, wanted) for side in (node.left, node.right)]
                return (ir.all_of if wanted == (node.op == "&&") else ir.any_of)(sides)
            return ir.TRUE if doubtful else ir.FALSE

        if not branch.head:
            raise refusal(branch.opening, "has no condition")
        try:
            test = holds(self._variables.reader(branch.head), parse(branch.head), outcome)
        except BadInput as error:
            return (ir.TRUE if doubtful else ir.FALSE), error
        return test, next(iter(doubts), None)

    def _is_foreign(self, test: Expr) -> bool:
        """As `if (verbose)` is: none of its names is in the loops or in their guards so far."""
        known = {name for level in self.levels for part in level.parts() for name in part.names()}
        names = test.names()
        return bool(names) and names.isdisjoint([*known, *self._reading.variables])

    def _allow(self, doubt: BadInput | None, tokens: Tokens) -> None:
        """A test of data is the body's own affair, but cannot stand between the loops."""
        between = self._variables.in_loop and not self._innermost
        if doubt and (between or not isinstance(doubt, ReadsData)):
            raise doubt
        if doubt and self._innermost:
            self._doubted = True
            self._note(tokens)

    def _enter(self, branch: Statement, outcome: bool) -> list[Statement]:
        """Makes an `if` a guard, and gives the statements of one of its branches."""
        self._variables.lose_track(branch.head)
        before = dict(self._variables.slots)
        test, doubt = self._test(branch, outcome, True)
        self._allow(doubt, branch.opening)
        self._run(branch.parts[outcome], ((branch, ~test, doubt),))  # which may break
        self._variables.slots = before
        self.levels[-1].restrict(test)
        return branch.parts[not outcome].flattened()

    def _run(self, statement: Statement, path: Path) -> None:
        """Follows a statement that holds no loop of the nest."""
        variables, before = self._variables, self._variables.slots
        if statement.kind == "simple" and statement.word in JUMPS:
            self._jump(statement, path)
        elif statement.kind == "simple":
            variables.run(statement.tokens)
        elif statement.kind == "block":
            outer = dict(before)
            for part in statement.parts:
                self._run(part, path)
            for part in statement.parts:
                for name in declared_names(part.tokens) if part.kind == "simple" else ():
                    variables.slots[name] = outer.get(name, Slot())
        elif statement.kind == "if":
            variables.lose_track(statement.head)
            tests = [self._test(statement, outcome, False) for outcome in (True, False)]
            after = []
            for part, test in zip(statement.parts, tests, strict=True):
                variables.slots = dict(before)
                self._run(part, (*path, (statement, *test)))
                after.append(variables.slots)
            variables.merge(tests[0][1] or Value(tests[0][0]), after[0], statement.opening)
        else:
            unread = ReadsData(str(refusal(statement.opening, "cannot stand between the loops")))
            for jump in statement.jumps() if variables.in_loop else ():
                self._jump(jump, ((statement, ir.FALSE, unread),))
            variables.lose_track(statement.tokens)

    def _jump(self, jump: Statement, path: Path) -> None:
        if jump.tokens[0].conditional:
            raise refusal(jump.tokens, "is under an #if; keep only the branch that is compiled")
        is_sure = not self._doubted
        for branch, _, doubt in path:
            self._allow(doubt, branch.opening)
        level, taken = self.levels[-1], ir.all_of(test for _, test, _ in path)
        if taken.is_const(0):
            return
        if jump.word == "goto" or (jump.word == "return" and len(self.levels) > 2):
            raise refusal(jump.tokens, "leaves several loops at once; use break or continue")
        if jump.word != "continue" and level.loop and is_sure:
            level.stop(taken)
        level.restrict(~taken)


def _jumps_away(statement: Statement) -> bool:
    return any(first.word in JUMPS for first in statement.flattened()[:1])


def _prepares(statement: Statement, own: set[str]) -> bool:
    """Whether it only jumps or sets locals, of which `own` are declared in the same body."""
    if statement.kind in ("block", "if"):
        return all(_prepares(part, own) for part in statement.parts)
    if statement.kind != "simple":
        return False
    if not statement.tokens or statement.word in (*JUMPS, "assert", "static_assert"):
        return True
    target, changed = statement.word, written(statement.tokens)
    if declaration(statement.tokens):
        return changed <= own | set(declared_names(statement.tokens))
    texts = [token.text for token in statement.tokens]
    is_local = target in own or (texts[1:2] == ["="] and target not in texts[1:])
    return changed == {target} and is_local
