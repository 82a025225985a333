"""Reading formulas, fusing their reductions, and the algebra of layouts."""

import random
from collections import Counter

import numpy as np
import pytest

from kernel_support import kernel
from snugmap.errors import BadInput
from snugmap.inspection import inspect
from snugmap.kernel import layout
from snugmap.kernel.banks import Access, Shared, conflicts
from snugmap.kernel.design import checked_formula
from snugmap.kernel.layout import Layout, Swizzle
from snugmap.kernel.passes import plan_passes
from snugmap.kernel.spec import parse_kernel
from support import ROOT

INPUTS = {"x": "f32[n]", "A": "f32[packed]", "k": "i32[n]", "c": "f32"}


def read(formula, outputs=None, **more):
    spec = kernel(formula, INPUTS, outputs or {"y": "f32[n]"}, **more)
    return checked_formula(spec, inspect(spec.geometry)[0])[0]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y[i] = sum(A[i, j] for j in range(i))", r"write a reduction as sum\[j\]"),
        ("y[i] = prod[j](A[i, j])", "the reductions are sum, max, min"),
        ("y[i] = x[i] ^ 2", r"a power is written \*\*"),
        ("y[i] = np.exp(x[i])", "functions have no prefix"),
        ("y[i] = gamma(x[i])", r"`gamma\(x\[i\]\)` is not supported"),
        ("y[i] += x[i]", "each line must look like"),
        ("y[i] = x[k[i]]", "an index is an integer made of"),
        ("y[i] = A[i, j]", "y varies with j"),
        ("y[i] = z[i]", "z is not an input"),
        ("y[i] = x[i, i]", "x takes 1 in its brackets"),
        ("y[i] = sum[j](x[j + 1])", r"x\[j \+ 1\] is outside its array, as at n="),
        ("y[i] = x[i - 1]", "outside its array"),
        ("y[i] = x[i - 2] if i > 0 else 0", "outside its array"),
        ("y[i] = x[i - 1] if i > 0 or c > 0 else 0", "outside its array"),
        ("y[i] = (x[i - 1] if i > 0 else 0) + x[i - 1]", "outside its array"),
        ("y[i] = sum[j](0 if inside(i, j - 1) else x[j - 1])", "outside its array"),
        ("y[i] = x[i * i]", "is not affine"),
        ("y[i + 1] = x[i]", "outside its array"),
        ("t[i] = x[i]", "outputs.y: the formula never gives it"),
        ("x[i] = 1", "the name x is already in use"),
        ("y[i] = (x[i]", "line 1"),
        ("y[i] = " + "-" * 3000 + "x[i]", "nested"),
        (
            "a0 = c\n" + "".join(f"a{n + 1} = a{n} * a{n} + 1\n" for n in range(80)),
            "nested 100 deep",
        ),
    ],
)
def test_a_refusal_names_the_construct(formula, cause):
    with pytest.raises(BadInput, match=cause):
        read(formula)


def test_a_table_is_refused_by_name():
    spec = kernel("t = sum[x, y](1)", {}, {"t": "f32"}, "disc")
    with pytest.raises(BadInput, match="discs and balls"):
        checked_formula(spec, inspect(spec.geometry)[0])


def test_a_spec_as_people_save_it():
    text = (ROOT / "examples/nbody.toml").read_text()
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").replace("[inputs]", "[Inputs]").encode()
    assert parse_kernel(saved) == parse_kernel(text.encode())
    with pytest.raises(BadInput, match="above the first"):
        parse_kernel(b'name = "k"\ngeometry = "disc"\n[outputs]\ny = "f32"\nformula = "y = 1"')


@pytest.mark.parametrize(
    ("first", "second", "passes", "note"),
    [
        ("max[j](A[i, j])", "sum[j](exp(A[i, j] - r[i]) * x[j])", 1, "as it runs"),
        ("max[j](A[i, j])", "r[i] + log(sum[j](exp2(c * (A[i, j] - r[i]))))", 1, "as it runs"),
        ("max[j](abs(A[i, j]))", "sum[j]((A[i, j] / r[i]) ** 2)", 1, "t * old ** 2 / new ** 2"),
        ("min[j](A[i, j])", "sum[j](exp(r[i] - A[i, j]) if j > 2 else 0)", 1, "as it runs"),
        ("sum[j](A[i, j])", "sum[j](x[j] / r[i])", 1, "repaired once"),
        ("sum[j](A[i, j])", "max[j](x[j] - r[i])", 1, "repaired once"),
        ("sum[j](A[i, j])", "sum[j]((A[i, j] - r[i]) ** 2)", 2, "no function of the total"),
        ("sum[j](A[i, j])", "sum[j](A[i, j] - r[i])", 2, "does not distribute over sum"),
        ("sum[j](A[i, j])", "max[j](A[i, j] * r[i])", 2, "does not distribute over max"),
        ("sum[j](A[i, j])", "sum[j](exp(A[i, j] - r[i]))", 2, "would lose digits"),
        ("sum[j](abs(A[i, j]))", "sum[j]((A[i, j] / r[i]) ** 8)", 2, "overflow"),
        ("max[j](A[i, j])", "sum[j](exp(-r[i] * max[j](x[j])) * x[j])", 2, "another extreme"),
        ("max[j](A[i, j])", "sum[j](A[i, j] == r[i])", 2, "integers"),
        ("max[j](A[i, j])", "sum[j](exp(A[i, j] - r[j]))", 2, "differs from term to term"),
    ],
)
def test_chained_reductions_fuse_or_say_why_not(first, second, passes, note):
    planned = plan_passes(read(f"r[i] = {first}\ny[i] = {second}"), True, 1)
    assert (len(planned.sweeps), note in " ".join(planned.notes)) == (passes, True), planned.notes


def random_layout(rng, gaps):
    """One to one, with modes in any order."""
    modes, stride = [], 1
    for _ in range(rng.randint(1, 4)):
        stride *= rng.choice([1, 1, 2, 4]) if gaps else 1
        modes.append((extent := rng.choice([1, 2, 4, 8]), stride))
        stride *= extent
    return layout.of_modes(rng.sample(modes, len(modes))), stride


def table(function):
    return [function(n) for n in range(function.size)]


@pytest.mark.parametrize("seed", range(4))
def test_the_laws_of_layouts(seed):
    rng = random.Random(seed)
    for _ in range(100):
        (sparse, reach), (dense, size) = random_layout(rng, True), random_layout(rng, False)
        assert table(layout.coalesce(sparse)) == table(sparse)
        assert sparse.cosize == max(table(sparse)) + 1
        rest = layout.complement(sparse, 2 * reach)
        assert table(rest) == sorted(table(rest))
        assert sorted(table(layout.joined(sparse, rest))) == list(range(2 * reach))
        assert table(layout.compose(dense, layout.inverse(dense))) == list(range(size))
        assert table(sparse)[: layout.run_length(sparse)] == list(range(layout.run_length(sparse)))
        if reach <= size:
            assert table(layout.compose(dense, sparse)) == list(map(dense, table(sparse)))
        swizzle = Swizzle(bits := rng.randint(1, 3), rng.randint(0, 2), bits + rng.randint(0, 2))
        assert [swizzle(swizzle(n)) for n in range(512)] == list(range(512))


def test_what_does_not_divide_is_refused():
    with pytest.raises(ValueError, match="divide"):
        layout.compose(Layout((3, 4), (4, 1)), Layout((2,), (2,)))
    with pytest.raises(ValueError, match="no inverse"):
        layout.inverse(Layout((4,), (2,)))


def test_conflicts_are_counted_as_the_hardware_has_them():
    lanes = np.arange(32)[None]
    down = Access("read", lanes, 0 * lanes)
    plain, padded = (Shared(Layout((32, 32), (pitch, 1))) for pitch in (32, 33))
    swizzled = Shared(plain.layout, Swizzle(5, 0, 5))
    assert [conflicts(each, down, 4) for each in (plain, padded, swizzled)] == [31, 0, 0]
    assert conflicts(plain, Access("read", 0 * lanes, 0 * lanes), 4) == 0  # a broadcast
    wide = Access("read", lanes, 0 * lanes, 4, 1)
    assert (conflicts(plain, wide, 4), conflicts(padded, wide, 4)) == (4 * 7, None)
    rng = np.random.default_rng(0)
    line, deep = rng.integers(0, 32, (2, 20, 64))
    warps = padded(line, deep).reshape(-1, 32).tolist()
    turns = (max(Counter(word % 32 for word in set(warp)).values()) for warp in warps)
    assert conflicts(padded, Access("read", line, deep), 4) == sum(n - 1 for n in turns)
