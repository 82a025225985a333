"""Short ways to a kernel, random formulas, and an evaluator that shares nothing with snugmap."""

import ast
import math
import random
import re
from functools import cache
from itertools import product

from snugmap import stages
from snugmap.domain.tiling import tiled
from snugmap.inspection import inspect
from snugmap.kernel.design import checked_formula, design
from snugmap.kernel.emit.dialects import sources
from snugmap.kernel.opencl import OpenCl
from snugmap.kernel.request import KernelRequest
from snugmap.kernel.spec import load_kernel, read_kernel
from snugmap.kernel.verification import verify
from snugmap.tune.machine_code import compile_for
from support import ROOT

EXAMPLES = ["pairwise_distance", "nbody", "packed_matvec", "fractal_life", "masked_attention"]


class Made:
    """A kernel on a map that is drafted and not verified, which is quicker."""

    def __init__(self, spec, **wishes):
        self.spec, self.plain = spec, inspect(spec.geometry)[0]
        self.design = made = design(KernelRequest(spec, **wishes), self.plain)
        shapes = [made.geometry, *([tiled(made.geometry, made.tile)] if made.tile else [])]
        self.sources = sources(made, "".join(stages.draft(s, 64, None)[0].header for s in shapes))
        self.facts, self.signature = made.facts, made.body.signature

    def runner(self, change=str):
        device = OpenCl(change(self.sources["opencl"]))

        def run(size, arrays):
            bound = device.bind(self.signature, size, arrays)
            bound.launch()
            return bound.outputs()

        return run

    def verify(self, change=str):
        return verify(
            *checked_formula(self.spec, self.plain), self.design.tile, self.runner(change)
        )

    def spills(self, architecture):
        """The loads and stores of local memory, in the sweeps."""
        sweeps = (name for name, _ in self.signature["steps"] if "_sweep" in name)
        codes = (compile_for(self.sources["cuda"], name, architecture) for name in sweeps)
        return sum(opcode.startswith(("LDL", "STL")) for code in codes for opcode in code.opcodes)


@cache
def example(name):
    return Made(load_kernel(ROOT / f"examples/{name}.toml"))


def kernel(formula, inputs, outputs, geometry="lower_triangle", **more):
    document = {"name": "k", "geometry": geometry, "formula": formula}
    return read_kernel(document | {"inputs": inputs, "outputs": outputs} | more)


def random_geometry(rng):
    """With each coordinate's array length, and its index there."""
    if rng.random() < 0.08:
        cells = rng.sample(list(map(list, product(range(3), repeat=2))), rng.randint(3, 7))
        return {"fractal": {"scale": 3, "cells": cells}}, {x: ("side", x) for x in "xy"}
    names = "ijk"[: rng.choice([1, 2, 2, 2, 2, 2, 2, 2, 3])]
    axes, facts = {}, []
    for x, length in zip(names, "nmn", strict=False):
        centred = rng.random() < 0.2
        facts.append(f"{f'-{length}' if centred else 0} <= {x} < {length}")
        axes[x] = (f"2 * {length}", f"{x} + {length}") if centred else (length, x)

    def cut():
        one, other = rng.sample(names, 2)
        return (
            f"{one} {rng.choice(['<=', '>='])} {rng.choice([1, 1, 2])} "
            f"* {other} + {rng.randint(-9, 9)}"
        )

    if len(names) > 1:
        extras = [f"({cut()} or {cut()})", f"({names[0]} + {names[1]}) % 2 == 0", "abs(i - j) <= m"]
        facts += [cut(), *rng.sample(extras, rng.choice([0, 0, 1]))]
    order = rng.choice([[], [], [], list(names[::-1]), [f"-{names[0]}"]])
    parameters = ["n", "m"][: len(names)]
    return {
        "vars": list(names),
        "params": parameters,
        "where": " and ".join(facts),
        "order": order,
    }, axes


def random_kernel(seed):
    rng = random.Random(seed)
    geometry, axes = random_geometry(rng)
    point, dense = ", ".join(axes), {"d": rng.choice([2, 3, 8, 12]), "e": rng.choice([1, 2, 5, 16])}
    real = rng.choice(["f32"] * 6 + ["f64", "f16"])
    inputs = {"P": f"{real}[packed]", "alpha": "f32", "flag": "u8[packed]"}
    inputs["M"] = f"f32[{', '.join(length for length, _ in axes.values())}]"
    leaves = [
        f"P[{point}]",
        "alpha",
        f"flag[{point}]",
        f"M[{', '.join(at for _, at in axes.values())}]",
    ]
    leaves.append(f"P[{', '.join(f'{x} + {rng.randint(-1, 1)}' for x in axes)}]")
    for x, (length, at) in axes.items():
        inputs |= {
            f"a_{x}": f"f32[{length}]",
            f"u_{x}": f"{real}[{length}, d]",
            f"v_{x}": f"f32[{length}, e]",
        }
        leaves += [f"a_{x}[{at}]", f"a_{x}[{at}]", f"({x} % 5)"]
    rows = [f"u_{x}[{at}, d]" for x, (_, at) in axes.items()]
    leaves.append(f"sum[d]({' * '.join(rows)})")
    leaves.append(f"max[d](abs({rows[0]} - {rows[-1]}))")

    def term(depth):
        if not depth:
            return rng.choice(leaves)
        a, b = term(depth - 1), term(rng.randrange(depth))
        forms = [
            f"({a} + {b})",
            f"({a} - {b})",
            f"{a} * {b}",
            f"{a} / (1 + abs({b}))",
            f"tanh({a})",
        ]
        forms += [
            f"sqrt(abs({a}))",
            f"max({a}, {b})",
            f"({a} if {b} > 0.25 else 0.5)",
            f"({a}) ** 2",
        ]
        return rng.choice(forms)

    lines, outputs = [f"s[{point}] = 1.0 * {term(2)}"], {}
    for number in range(rng.randint(1, 3)):
        kept = rng.sample(list(axes), rng.choice([0, 1, 1, 1]) if len(axes) > 1 else 0)
        over = [x for x in axes if x not in kept]
        fold, s, wide = f"[{', '.join(over)}]", f"s[{point}]", f"v_{over[0]}[{axes[over[0]][1]}, e]"
        first = f"r{number}" + f"[{', '.join(kept)}]" * bool(kept)
        start, second = rng.choice(
            [
                (f"max{fold}({s})", f"sum{fold}(exp({s} - {first}) * {wide})"),
                (f"min{fold}({s})", f"sum{fold}(exp(({first} - {s}) / 2))"),
                (f"max{fold}(abs({s}) + 0.125)", f"sum{fold}(({s} / {first}) ** 2)"),
                (f"sum{fold}(abs({s}) + 1)", f"sum{fold}({term(1)} / {first})"),
                (f"sum{fold}({s})", f"max{fold}(({term(1)} - {first} / 64) ** 2)"),
                (f"max{fold}({term(1)})", f"min{fold}({s} - {first})"),
                (f"sum{fold}(1)", f"sum{fold}({term(2)} * {wide})"),
                (f"sum{fold}({s} ** 2)", f"{s} * {term(1)} / (1 + {first})"),
            ]
        )
        lines.append(f"{first} = {start}")
        name, extra = f"out{number}", ["e"] * (", e]" in second)
        if second.startswith(s):
            packed = rng.random() < 0.7
            indices = list(axes) if packed else [at for _, at in axes.values()]
            lengths = ["packed"] if packed else [length for length, _ in axes.values()]
        else:
            indices, lengths = ([axes[x][side] for x in kept] + extra for side in (1, 0))
        outputs[name] = "f32" + f"[{', '.join(lengths)}]" * bool(lengths)
        lines.append(name + f"[{', '.join(indices)}]" * bool(indices) + f" = {second}")
    text = "\n".join(lines)
    used = {name: type for name, type in inputs.items() if re.search(rf"\b{name}\b", text)}
    return kernel(text, used, outputs, geometry, axes=dense)


class Plain:
    """Evaluates a formula's text one cell at a time, with Python's own arithmetic."""

    def __init__(self, spec, size, points, arrays):
        self.spec, self.arrays, self.names = spec, arrays, spec.geometry.variables
        self.ranks = {point: rank for rank, point in enumerate(points)}
        self.known = dict(zip(spec.geometry.parameters, size, strict=True))
        self.lines = {}
        for line in ast.parse(spec.formula).body:
            target = line.targets[0]
            self.lines[getattr(target, "value", target).id] = (self._parts(target), line.value)
        self.named = cache(self._named)

    @staticmethod
    def _parts(tree):
        return getattr(tree.slice, "elts", [tree.slice]) if isinstance(tree, ast.Subscript) else []

    def _named(self, name, *cell):
        if name in self.lines:
            indices, body = self.lines[name]
            values = {}
            for index, at in zip(indices, cell, strict=True):
                variable = getattr(index, "left", index).id
                values[variable] = at - self.value(index, {variable: 0})
            return self.value(body, values)
        if "packed" in self.spec.inputs[name]:
            return self.arrays[name][self.ranks[cell]].item() if cell in self.ranks else 0
        assert min(cell, default=0) >= 0
        return self.arrays[name][cell].item()

    def value(self, tree, values):
        if isinstance(tree, ast.Name | ast.Subscript):
            name, scope = getattr(tree, "value", tree).id, self.known | values
            cell = (self.value(part, values) for part in self._parts(tree))
            return scope[name] if name in scope else self.named(name, *cell)
        if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Subscript):
            over = [part.id for part in self._parts(tree.func)]
            if over[0] in self.spec.axes:
                scopes = [{over[0]: n} for n in range(self.spec.axes[over[0]])]
            else:
                scopes = [dict(zip(self.names, point, strict=True)) for point in self.ranks]
                scopes = [s for s in scopes if all(x in over or s[x] == values[x] for x in s)]
            terms = [self.value(tree.args[0], values | scope) for scope in scopes]
            folds = {
                "sum": sum(terms),
                "max": max(terms, default=-math.inf),
                "min": min(terms, default=math.inf),
            }
            return folds[tree.func.value.id]

        class Leaves(ast.NodeTransformer):
            def visit(visitor, each):
                if isinstance(each, ast.Call) and isinstance(each.func, ast.Name):
                    return ast.Call(each.func, list(map(visitor.visit, each.args)), [])
                if isinstance(each, ast.Name | ast.Subscript | ast.Call):
                    return ast.Name(f"({self.value(each, values)!r})")
                return visitor.generic_visit(each)

        text = ast.unparse(Leaves().visit(ast.parse(ast.unparse(tree), mode="eval").body))
        return eval(text, vars(math) | {"abs": abs, "max": max})
