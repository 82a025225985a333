"""Which names a piece of Python assigns, alters in place, or lets another name share."""

import ast

GROWING = ("append", "insert", "pop", "extend")
_COPYING = ("len", "tuple", "list", "sum", "min", "max", "enumerate", "reversed", "zip", "print")


def stored(node: ast.AST) -> set[str]:
    """A comprehension's variables are its own."""
    names = (each for each in _outside_comprehensions(node) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _outside_comprehensions(node: ast.AST) -> list[ast.AST]:
    nodes = [node]
    for each in nodes:
        if isinstance(each, ast.comprehension):
            nodes += [each.iter, *each.ifs]
        else:
            nodes += ast.iter_child_nodes(each)
    return nodes


def changed(statement: ast.AST) -> set[str]:
    """The lists that a statement may alter in place."""
    names = set()
    for node in ast.walk(statement):
        match node:
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner))):
                pass
            case ast.Call(func=ast.Attribute(value=owner, attr="pop")):
                pass
            case ast.Subscript(value=owner, ctx=ast.Store() | ast.Del()):
                pass
            case _:
                continue
        while isinstance(owner, ast.Subscript):
            owner = owner.value
        names |= {owner.id} if isinstance(owner, ast.Name) else set()
    return names


def resized(statement: ast.AST) -> dict[str, str]:
    """The lists whose length a statement may change, each with a method that does it."""
    found: dict[str, str] = {}
    for node in ast.walk(statement):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=how)) if how in GROWING:
                found[name] = how if found.get(name, "pop") == "pop" else found[name]
    return found


def shared(statement: ast.stmt) -> set[str]:
    """The names whose value a statement gives a second name, or hands to a procedure."""
    values: list[ast.expr] = []
    for node in ast.walk(statement):
        match node:
            case ast.Assign(value=value):
                values.append(value)
            case ast.Expr(value=ast.Call(func=function, args=args)) if (
                ast.unparse(function) != "print"
            ):
                values += args
    return {value.id for value in values if isinstance(value, ast.Name)}


def side_effects(definition: ast.FunctionDef | ast.ClassDef) -> set[str]:
    """The module's names that a call may change."""
    nodes = list(ast.walk(definition))
    own = stored(definition) | {node.arg for node in nodes if isinstance(node, ast.arg)}
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return declared | (changed(definition) - own)


def _is_new_list(value: ast.expr | None) -> bool:
    match value:
        case ast.BinOp():
            return _is_new_list(value.left) or _is_new_list(value.right)
        case ast.Call(func=ast.Name(id="list")) | ast.Subscript(slice=ast.Slice()):
            return True
    return isinstance(value, ast.List | ast.ListComp)


def unshared_lists(statements: list[ast.stmt]) -> set[str]:
    """The names that only ever hold a list of their own, so that altering one alters no other."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    harmless: list[ast.expr] = []
    lists = set()
    for node in nodes:
        match node:
            case (
                ast.Assign(targets=[ast.Name() as name], value=value)
                | ast.AnnAssign(target=ast.Name() as name, value=value)
            ) if _is_new_list(value):
                harmless.append(name)
                lists.add(name.id)
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                for target, each in zip(targets, values, strict=False):
                    if isinstance(target, ast.Name) and _is_new_list(each):
                        harmless.append(target)
                        lists.add(target.id)
            case (
                ast.Assign(targets=[ast.Tuple()], value=ast.expr() as use)
                | ast.Return(value=ast.expr() as use)
                | ast.Subscript(value=use)
                | ast.Attribute(value=use)
                | ast.UnaryOp(operand=use)
                | ast.If(test=use)
                | ast.IfExp(test=use)
                | ast.While(test=use)
                | ast.comprehension(iter=use)
                | ast.For(iter=use)
            ):
                harmless.append(use)
            case ast.BinOp():
                harmless += [node.left, node.right]
            case ast.Compare():
                harmless += [node.left, *node.comparators]
            case ast.Call(func=ast.Name(id=function)) if function in _COPYING:
                harmless += node.args
    known = set(harmless)
    lists -= {node.id for node in nodes if isinstance(node, ast.Name) and node not in known}
    for loop in (node for node in nodes if isinstance(node, ast.For) and lists):
        read = {node.id for node in ast.walk(loop.iter) if isinstance(node, ast.Name)}
        counted = isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func) == "range"
        lists -= set() if counted else read & changed(loop)
    return lists
