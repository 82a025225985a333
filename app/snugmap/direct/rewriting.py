"""Puts a reply's recursion, `try`, `match` and loops with `else` into forms that can be read."""

import ast
from copy import deepcopy

# With no stack, each call's arguments are worked out again from the first call's.
_DRIVER = """
{depth} = 0
{going}, {state} = {name}__down({own})
while {going}:
    {depth} += 1
    {going}, {state} = {name}__down({state})
{inner} = {name}__base({state})
while {depth}:
    {depth} -= 1
    {state} = {own}
    for {going} in range({depth}):
        _, {state} = {name}__down({state})
    {inner} = {name}__up({state} {inner})
return {inner}
"""
_INNER = "inner__"
_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.ListComp, ast.GeneratorExp, ast.Lambda)


def rewritten(module: ast.Module) -> ast.Module:
    result: ast.Module = _Rewriter().visit(module)
    return ast.fix_missing_locations(result)


def _placed(source: str, like: ast.AST) -> list[ast.stmt]:
    """Statements of our own, whose faults are reported at the line that they stand for."""
    module = ast.parse(source)
    for node in ast.walk(module):
        ast.copy_location(node, like)
    return module.body


def _calls(node: ast.AST, name: str) -> list[ast.Call]:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
    return [call for call in calls if isinstance(call.func, ast.Name) and call.func.id == name]


def _recursing(body: list[ast.stmt], name: str, arity: int) -> int | None:
    """The most calls of itself on one path, or None if one of them cannot be followed."""
    most = 0
    for statement in reversed(body):
        calls = _calls(statement, name)
        if isinstance(statement, ast.If) and not _calls(statement.test, name):
            counts = []
            for arm in (statement.body, statement.orelse):
                if (inside := _recursing(arm, name, arity)) is None:
                    return None
                counts.append(inside + most * (not arm or not isinstance(arm[-1], ast.Return)))
            most = max(counts)
        elif calls:
            plain = isinstance(statement, ast.Assign | ast.AugAssign | ast.Return)
            guarded = any(
                isinstance(n, _CONDITIONAL) and _calls(n, name) for n in ast.walk(statement)
            )
            if not plain or guarded or any(len(c.args) != arity or c.keywords for c in calls):
                return None
            most += len(calls)
    return most


def _alternatives(pattern: ast.pattern, subject: ast.expr) -> list[str] | None:
    """The constants that a pattern matches, if that is all it does."""
    parts = pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]
    constants = []
    for part in parts:
        is_tuple = isinstance(part, ast.MatchSequence) and isinstance(subject, ast.Tuple)
        values = part.patterns if isinstance(part, ast.MatchSequence) and is_tuple else [part]
        if not all(isinstance(value, ast.MatchValue) for value in values):
            return None
        constants.append(f"({', '.join(map(ast.unparse, values))}{',' * is_tuple})")
    return constants


class _Variant(ast.NodeTransformer):
    """`down` gives the next call's arguments, `base` ends the descent, and `up` has its result."""

    def __init__(self, name: str, role: str, own: list[str]) -> None:
        self._name, self._role, self._own = name, role, own

    def visit(self, node: ast.AST) -> ast.AST:
        calls = _calls(node, self._name)
        if isinstance(node, ast.FunctionDef) and not calls:
            return node
        if self._role == "up" and node in calls:
            return ast.copy_location(ast.Name(_INNER, ast.Load()), node)
        if self._role == "up" or not isinstance(node, ast.Assign | ast.AugAssign | ast.Return):
            return self.generic_visit(node)
        if self._role == "base":
            return ast.copy_location(ast.Raise(), node) if calls else node
        if not calls and not isinstance(node, ast.Return):
            return node
        kept = [ast.Name(f"{name}__first", ast.Load()) for name in self._own]
        state = [ast.Constant(len(calls)), *(calls[0].args if calls else kept)]
        return ast.copy_location(ast.Return(ast.Tuple(state, ast.Load())), node)


class _Rewriter(ast.NodeTransformer):
    def visit_Try(self, node: ast.Try) -> ast.AST | list[ast.stmt]:
        """A handler that only raises changes which error it is, and nothing else."""
        self.generic_visit(node)
        only_raise = all(isinstance(handler.body[-1], ast.Raise) for handler in node.handlers)
        return [*node.body, *node.orelse] if only_raise and not node.finalbody else node

    def visit_Match(self, node: ast.Match) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        subject, chain = f"subject__{node.lineno}", []
        for case in reversed(node.cases):
            if ast.unparse(case.pattern) == "_" and not case.guard:
                chain = case.body
                continue
            if case.guard or not (constants := _alternatives(case.pattern, node.subject)):
                return node
            test = " or ".join(f"{subject} == {constant}" for constant in constants)
            (branch,) = _placed(f"if {test}: pass", case.pattern)
            assert isinstance(branch, ast.If)
            branch.body, branch.orelse, chain = case.body, chain, [branch]
        target = ast.Name(subject, ast.Store())
        return [ast.copy_location(ast.Assign([target], node.subject), node.subject), *chain]

    def _loop(self, node: ast.For | ast.While) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        if not node.orelse:
            return node
        flag = f"unbroken__{node.lineno}"
        start, stop, check = _placed(f"{flag} = 1\n{flag} = 0\nif {flag}: pass", node)
        assert isinstance(check, ast.If)
        check.body, node.orelse, pending = node.orelse, [], [node.body]
        for block in pending:
            pending += (arm for s in block if isinstance(s, ast.If) for arm in (s.body, s.orelse))
            block[:] = [
                new for s in block for new in ([stop, s] if isinstance(s, ast.Break) else [s])
            ]
        return [start, node, check]

    visit_For = visit_While = _loop

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        own = [argument.arg for argument in node.args.args]
        if not own or _recursing(node.body, node.name, len(own)) != 1:
            return node
        variants = []
        for role in ("down", "base", "up"):
            variant = deepcopy(node)
            _Variant(node.name, role, own).generic_visit(variant)
            variant.name, variant.args.defaults = f"{node.name}__{role}", []
            variant.body[:0] = _placed("\n".join(f"{n}__first = {n}" for n in own), node)
            variant.args.args += [ast.copy_location(ast.arg(_INNER), node)] * (role == "up")
            variants.append(variant)
        names = {"depth": "depth__", "going": "going__", "inner": _INNER, "name": node.name}
        lists = {
            "own": "".join(f"{n}, " for n in own),
            "state": "".join(f"{n}__now, " for n in own),
        }
        node.body = _placed(_DRIVER.format(**names, **lists), node)
        return [*variants, node]
