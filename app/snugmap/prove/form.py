"""The rules of form that the proof, dead-code removal and the printer all rely on."""

from collections.abc import Iterable

from snugmap.ir.expr import Expr
from snugmap.ir.program import (
    Bisection,
    Body,
    Branch,
    Locate,
    Loop,
    Program,
    defines,
    own_expressions,
)
from snugmap.prove.verdict import Refuted


def require_well_formed(program: Program) -> None:
    """No name is defined while it is in scope or read while it is not, and a branch has an else."""
    constants = _scope_after(program.init, frozenset(program.inputs("init")))
    for name, body in program.functions().items():
        _scope_after(body, _adding(constants, program.inputs(name)))


def _adding(scope: frozenset[str], names: Iterable[str]) -> frozenset[str]:
    for name in names:
        if name in scope:
            raise Refuted(f"`{name}` is assigned once")
        scope |= {name}
    return scope


def _require_known(exprs: Iterable[Expr], scope: frozenset[str]) -> None:
    if unknown := sorted(name for expr in exprs for name in expr.names() - scope):
        raise Refuted(f"`{unknown[0]}` is in scope where it is read")


def _scope_after(body: Body, scope: frozenset[str]) -> frozenset[str]:
    for statement in body.statements:
        match statement:
            case Locate(method=method) if method:
                scope = _scope_after(Body(statement.leap, ()), scope)
                probes = [method.probe] if isinstance(method, Bisection) else []
                _require_known(own_expressions(statement), _adding(scope, probes))
                scope = _scope_after(Body(statement.finish, ()), _adding(scope, [method.name]))
            case Loop():
                _require_known(statement.initial, scope)
                scope = _adding(scope, statement.names)
                _require_known([statement.test], scope)
                _scope_after(statement.body, scope)
            case Branch():
                if len(statement.bodies) != len(statement.tests) + 1:
                    raise Refuted("a branch has one more arm than tests")
                _require_known(statement.tests, scope)
                for arm in statement.bodies:  # C declares the results before the arms
                    _adding(_scope_after(arm, scope), statement.names)
                scope = _adding(scope, statement.names)
            case _:
                _require_known(own_expressions(statement), scope)
                scope = _adding(scope, defines(statement))
    _require_known(body.results, scope)
    return scope
