"""Formulas with matrix products, named and random, and a short way to their Triton modules."""

import random
import re

from kernel_support import kernel, random_geometry
from snugmap import stages
from snugmap.domain.tiling import tiled
from snugmap.inspection import inspect
from snugmap.kernel.design import checked_formula
from snugmap.kernel.emit.dialects import as_triton
from snugmap.kernel.request import KernelRequest
from snugmap.kernel.spec import load_kernel
from snugmap.kernel.triton.design import design
from snugmap.kernel.triton.runner import Triton
from snugmap.kernel.verification import verify
from support import ROOT

ATTENTION = """
    s[h, q, v] = sum[d](query[h, q, d] * key[h, v, d]) / 8
    p[h, q, v] = exp(s[h, q, v] - max[v](s[h, q, v]))
    out[h, q, e] = sum[v](p[h, q, v] / sum[v](p[h, q, v]) * value[h, v, e])
"""
CENTRED = {
    "vars": ["i", "j"],
    "params": ["n"],
    "where": "-n <= i < n and -n <= j < n and j <= 2 * i + 5 and i - j < n",
}


def attention(element, heads, depth, geometry="sliding_window"):
    inputs = dict.fromkeys(("query", "key", "value"), f"{element}[h, n, d]")
    axes = {"h": heads, "d": depth, "e": depth}
    return kernel(ATTENTION, inputs, {"out": f"{element}[h, n, e]"}, geometry, axes=axes)


# Each with the number of its products.
FORMULAS = {
    "attention": (load_kernel(ROOT / "examples/masked_attention.toml"), 2),
    "heads": (attention("f16", 2, 24), 2),
    "gram": (
        kernel(
            "G[i, j] = sum[d](x[i, d] * y[j, d] + y[i, d] * x[j, d])",
            {"x": "f16[n, d]", "y": "f16[n, d]"},
            {"G": "f32[packed]"},
            axes={"d": 20},
        ),
        2,
    ),
    "regression": (
        kernel(
            """w[i, j] = exp(-gamma * sum[d]((x[i, d] - x[j, d]) ** 2))
            fit[i, e] = sum[j](w[i, j] * log(1 + abs(y[j, e]))) / sum[j](w[i, j])""",
            {"x": "f32[n, d]", "y": "f32[n, e]", "gamma": "f32"},
            {"fit": "f32[n, e]"},
            "off_diagonal",
            axes={"d": 3, "e": 5},
        ),
        1,
    ),
    "long_product": (
        kernel(
            "C[i, j] = sum[k](A[i, k] * B[k, j]) * 0.1",
            {"A": "f32[n, k]", "B": "f32[k, n]"},
            {"C": "f32[n, n]"},
            "upper_triangle",
            axes={"k": 150},
        ),
        1,
    ),
    "log_sum_exp": (
        kernel(
            """s[i, j] = sum[d](a[i + n, d] * b[j + n, d]) * beta
            lse[j + n] = max[i](s[i, j]) + log(sum[i](exp(s[i, j] - max[i](s[i, j]))))""",
            {"a": "f64[2 * n, d]", "b": "f64[2 * n, d]", "beta": "f64"},
            {"lse": "f64[2 * n]"},
            CENTRED,
            axes={"d": 7},
        ),
        1,
    ),
    "linear_attention": (
        kernel(
            """s[i, j] = sum[d]((max(q[i, d], 0) + 1) * (max(k[j, d], 0) + 1))
            out[i, f] = sum[j](s[i, j] * sum[e](v[j, e] * W[e, f])) / sum[j](s[i, j])""",
            {"q": "f32[n, d]", "k": "f32[n, d]", "v": "f32[n, e]", "W": "f32[e, f]"},
            {"out": "f32[n, f]"},
            axes={"d": 8, "e": 18, "f": 3},
        ),
        3,
    ),
    "symmetric_product": (
        kernel(
            """lower[i, e] = sum[j](A[i, j] * X[j, e])
            upper[j, e] = sum[i](A[i, j] * X[i, e] if j < i else 0)
            Y[i, e] = lower[i, e] + upper[i, e]
            whole[e] = sum[i, j](A[i, j] * X[i, e])""",
            {"A": "f16[packed]", "X": "f16[n, e]"},
            {"Y": "f32[n, e]", "whole": "f32[e]"},
            axes={"e": 130},
        ),
        3,
    ),
}


def random_product(seed):
    """A random formula with at least one matrix product, over a random plane geometry."""
    rng = random.Random(seed)
    geometry, axes = random_geometry(rng)
    while list(axes) != ["i", "j"]:
        geometry, axes = random_geometry(rng)
    real = rng.choice(["f32", "f32", "f16", "f16", "f64"])
    inputs = {"P": f"{real}[packed]", "alpha": "f32", "flag": "u8[packed]", "W": "f32[d, e]"}
    for x, (length, _) in axes.items():
        inputs |= {f"{name}_{x}": f"{real}[{length}, {a}]" for name, a in ("ud", "ve")}
        inputs[f"a_{x}"] = f"i32[{length}]"
    u, v = ({x: f"{n}_{x}[{at}, {a}]" for x, (_, at) in axes.items()} for n, a in ("ud", "ve"))
    score = rng.choice(
        [
            f"sum[d]({u['i']} * {u['j']})",
            f"sum[d](tanh({u['j']}) * alpha * cos({u['i']}) / 3)",
            f"sum[e](sum[d]({u['i']} * W[d, e]) * {v['j']}) / 16",
        ]
    )
    extras = ["P[i, j]", "P[j - 1, i]", "flag[i, j]", "(i - j) % 3", "inside(i + 1, j)", "alpha"]
    extras += [f"max[d](abs({u['i']} - {u['j']}))", f"a_j[{axes['j'][1]}] // 4"]
    extras += [f"abs({u['i'].replace(', d', ', 0')}) ** 0.3", f"min[e]({v['j']})"]
    lines, outputs = [f"s[i, j] = {score} / 4 + {rng.choice(extras)}"], {}
    for n in range(rng.randint(1, 3)):
        kept, over = rng.sample("ij", 2)
        (length, at), s, r = axes[kept], "s[i, j]", f"r{n}[{kept}]"
        first, second = rng.choice(
            [
                (f"max[{over}]({s})", f"sum[{over}](exp({s} - {r}) * {v[over]})"),
                (f"min[{over}]({s})", f"sum[{over}](exp({r} - {s}) * {v[over]} * {v[kept]})"),
                (f"max[{over}](abs({s}))", f"sum[{over}](({s} / {r}) ** 2)"),
                (f"sum[{over}](abs({s}) + 1)", f"sum[{over}]({s} / {r} * erf({v[over]}))"),
                (f"sum[{over}]({s})", f"max[{over}](({s} - {r} / 64) * {v[over]})"),
                (f"sum[{over}]({s} > 0.3)", f"sum[{over}]({rng.choice(extras)} * {v[over]}) + {r}"),
                (f"max[{over}]({s})", f"sum[i, j](({s} - {r}) * {v[over]})"),
                (f"sum[{over}]({s} ** 2)", f"{s} / (1 + {r})"),
            ]
        )
        extra = ["e"] * (
            f"{v[over]}" in second.replace(f"min[e]({v['j']})", "") or ") + r" in second
        )
        indices, lengths = ([], []) if "[i, j](" in second else ([at], [length])
        if second.startswith(s):
            indices, lengths = ["i", "j"], ["packed"]
        outputs[f"out{n}"] = f"{real}[{', '.join(lengths + extra)}]"
        lines += [f"{r} = {first}", f"out{n}[{', '.join(indices + extra)}] = {second}"]
    text = "\n".join(lines)
    used = {name: type for name, type in inputs.items() if re.search(rf"\b{name}\b", text)}
    dense = {"d": rng.choice([2, 16, 21]), "e": rng.choice([1, 5, 16])}
    return kernel(text, used, outputs, geometry, axes=dense)


def _map_module(spec):
    return stages.printed(stages.draft(spec, 64, None)[0])["triton"]


class Module:
    """On a map that is drafted and not verified, which is quicker."""

    def __init__(self, spec, **wishes):
        self.spec, self.plain = spec, inspect(spec.geometry)[0]
        self.design = made = design(KernelRequest(spec, **wishes), self.plain)
        shapes = made.geometry, tiled(made.geometry, made.tile)
        self.source = as_triton(made, "\n\n".join(map(_map_module, shapes)))
        self.formula, self.domain = checked_formula(spec, self.plain)
        self.products = sum("tl.dot" in line for line in made.facts["explanation"]["source"])

    def loaded(self, change=str):
        return Triton(change(self.source), self.design.signature)

    def verify(self, change=str):
        return verify(self.formula, self.domain, self.design.tile, self.loaded(change).run)
