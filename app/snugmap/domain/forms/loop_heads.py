"""Reads the head of a `for`: its variable, start, step and condition."""

from dataclasses import replace

from snugmap.domain.c_text import Token, Tokens
from snugmap.domain.forms.arithmetic import truth
from snugmap.domain.forms.c_expressions import Value
from snugmap.domain.forms.c_statements import Statement, declared_names, written
from snugmap.domain.forms.c_tokens import refusal, split
from snugmap.domain.forms.c_variables import CARRIED, Slot, Variables
from snugmap.domain.forms.iterations import Loop
from snugmap.domain.forms.reading import Reading, products_of
from snugmap.errors import BadInput
from snugmap.ir import expr as ir
from snugmap.ir.expr import Type
from snugmap.ir.symbolic import to_term


def enter_loop(reading: Reading, variables: Variables, statement: Statement) -> Loop:
    """Leaves the variables as the body finds them in any round."""
    opening, body = statement.opening, statement.parts[0]
    parts = split(statement.head, ";")
    if len(parts) != 3:
        raise refusal(opening, "must have a start, a condition and a step")
    variables.reader(opening)  # which refuses one under an #if
    start, condition, step = parts
    variables.in_loop = True
    variables.run(start)
    ahead = 0
    if not step:
        condition, step, ahead = _stepping(condition)
    name, steps = _steps(variables, statement, condition, step)
    if variables.slots.get(name, Slot()).value is None:
        raise refusal(opening, f"gives {name} no first value")
    first = variables.look_up(name)
    first = replace(first, expr=ir.as_number(first.expr) + ahead)
    changed = body.changes() | written(condition)
    if name in changed:
        raise refusal(opening, f"has its variable {name} changed inside it; leave that to its step")

    coordinate = reading.add_variable(name, f"loops, line {opening[0].line}")
    travelled = coordinate - first.expr if steps[name] > 0 else first.expr - coordinate
    rounds = travelled // abs(steps[name])
    values = {}
    for other in sorted({*written(start), *declared_names(start)} & (steps.keys() - changed)):
        if isinstance(initial := variables.slots[other].value, Value):
            moved = ir.as_number(initial.expr) + rounds * steps[other]
            values[other] = replace(initial, expr=moved)
    variables.spoil(changed | written(step), opening, CARRIED)
    for other, value in (values | {name: Value(coordinate, first.type)}).items():
        variables.store(other, value)
    test = variables.read(condition) if condition else Value(ir.TRUE)
    wraps = ir.any_of([first.wraps, test.wraps])
    return Loop(name, coordinate, first.expr, steps[name], truth(test.expr), wraps, opening)


def _steps(
    variables: Variables, loop: Statement, condition: Tokens, step: Tokens
) -> tuple[str, dict[str, int]]:
    """The loop's variable, and how far each round moves those that move evenly."""
    stepped, tested = written(step), {token.text for token in condition}
    names = list(dict.fromkeys(token.text for token in step if token.text in stepped))
    if not names:
        raise refusal(loop.opening, "steps no variable; write a step such as i++ or i += 2")
    name = min(names, key=lambda name: name not in tested)
    before = variables.slots
    if before.get(name, Slot()).type is None:
        raise refusal(loop.opening, f"counts with {name}, which is not an integer")
    variables.slots = dict(before)
    variables.spoil(loop.parts[0].changes(), loop.opening, CARRIED)
    variables.slots |= {n: Slot(Type.I32, Value(ir.var(f"@{n}"))) for n in names}
    variables.run(step)
    after, variables.slots = variables.slots, before
    steps = {}
    for other in names:
        value = after[other].value
        if isinstance(value, Value) and not products_of(value.expr):
            moved = to_term(ir.as_number(value.expr) - ir.var(f"@{other}"))
            if not moved.factors and moved.constant:
                steps[other] = moved.constant
    if name in steps:
        return name, steps
    if isinstance(value := after[name].value, BadInput):
        raise value
    unknown = sorted(value.expr.names() & {*variables.reading.parameters}) if value else []
    remedy = f"; give {' and '.join(unknown)} a value in `fix`" if unknown else ""
    raise refusal(step, f"must add the same constant, other than 0, in every round{remedy}")


def _stepping(condition: Tokens) -> tuple[Tokens, Tokens, int]:
    """Takes the step out of a condition such as `i-- > 0`, where the body sees the new value."""
    texts = [token.text for token in condition[:2]]
    if len(texts) < 2 or not (signs := {"++", "--"}.intersection(texts)):
        return condition, (), 0
    sign, line = signs.pop(), condition[0].line
    name = condition[texts[0] == sign]
    undo = [] if texts[0] == sign else ["+" if sign == "--" else "-", "1"]
    seen = [Token(text, line) for text in ("(", name.text, *undo, ")")]
    return [*seen, *condition[2:]], condition[:2], 1 if sign == "++" else -1
