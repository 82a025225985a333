"""Loop nests, masks and isl sets, each against the `where` spec that it should mean."""

import json
import os
import re
import time

import pytest

from processes import serving
from random_forms import resolved
from snugmap.domain.build import domain_of, same_meaning
from snugmap.domain.spec import parse_spec, read_spec
from snugmap.errors import BadInput
from support import CATALOGUE, ROOT, SPECS, TRIANGLE, derive, service, shape, snugmap

ROWS = "for (int i = 0; i < n; i++)"
SQUARE = f"{ROWS} for (int j = 0; j < n; j++)"
BOX = "0 <= i < n and 0 <= j < n"
LOWER = "0 <= j <= i < n"
KERNEL = r"""
#include <algorithm>
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define BACK 4
typedef long index;
namespace app {
template <typename T>
__global__ void sweep(const T* __restrict__ x, std::size_t n, int w = 3) {
    index i, j;
    double sum = 0.0;
    if (x == nullptr) return;
#ifdef _OPENMP
#pragma omp parallel for \
    reduction(+ : sum)
#endif
    for (i = n - 1; i >= 0; --i) {  /* for (;;) */
        const double xi = x[i];  // }
        int end = i + w;
        if (end > (int)n) end = static_cast<int>(n);
        _Pragma("unroll")
        for (j = std::max<int>(0, i - BACK); j < MIN(end, 1'000); j = j + 1) {
            if (j == i) continue;
            auto gap = xi - x[j];
            sum += [&](T& a) { return f<T, 3>(a, "}", '{'); }(gap);
        }
        out[i] = sum;
    }
}
}
"""


def assert_means(form, source, variables, parameters, where, ours=None, **more):
    spec, domain, _ = resolved(form, source, **more)
    expected = shape("shape", variables, parameters, where, **more | (ours or {}))
    assert (spec.variables, spec.parameters) == (expected.variables, expected.parameters)
    assert same_meaning(domain, domain_of(expected)), spec


@pytest.mark.parametrize(
    "source",
    [
        f"{ROWS} for (int j = 0; j <= i; j++)",
        f"{ROWS} {{ for (int j = 0; j <= i; j++) {{ ... }} }}",
        "int i, j;\nfor (i = 0; n > i; i += 1)\n\tfor (j = 0; j < i + 1; ++j) a[i][j] = 0;",
        "for (long long i = 0; i < n; ++i) for (auto j{0u}; j != i + 1; ++j) ;",
        "for (Eigen::Index i = 0, e = n; i < e; i++) for (uint8_t j = 0; j < n && j <= i; j++) {}",
        "#define FOR(x, end) for (int x = 0; x < (end); x++)\nFOR(i, n) FOR(j, i + 1) f(i, j);",
        f"{SQUARE} if (j <= i) total++;",
        f"{SQUARE} {{ if (j > i) continue; f(); }}",
        f"{SQUARE} {{ if (j > i) {{ break; }} f(); }}",
        f"{SQUARE} if (j > i) continue; else f();",
        f"{SQUARE} if (not (j > i)) f(); else break;",
        f"{SQUARE} {{ int d; d = i - j; bool ok = d + 1 > 0; float x = a[d]; if (ok) {{ f(); }} }}",
        f"{SQUARE} if (a[i] > a[j] && j <= i) swap(a[i], a[j]);",
        f"{SQUARE} {{ if (j > i || skip[j]) continue; f(); }}",
        f"{ROWS} {{ s = 0; for (int j = 0; j <= (i < n ? i : n); j++) s += a[i * lda + j]; }}",
        f'int n = 0; scanf("%d", &n); outer: {ROWS} for (int j = 0; j <= i; j++) gemm_(&n, &i);',
        f"const int n = list->top().length; {ROWS} for (int j = 0; j <= std::min({{i, n}}); j++) ;",
        f'int n = 9; if (scanf("%d", &n) != 1) return 1; {ROWS} for (j = 0; j <= i; j++) ;',
        f"int n = 9; file >> n; {ROWS} {{ scal_(&n, &i); for (j = 0; j <= i; j++) ; }}",
        f"int n = 9; void set() {{ n = get(); }} void f() {{ {SQUARE} if (j <= i) g(); }}",
        f"void f(const int& n) {{ {SQUARE} {{ assert(j < n); if (j > i) continue; g(); }} }}",
        f"{SQUARE} {{ bool ok; ok = max(i - j + 1, 0); if (ok == 1) {{ int i = 0; i++; f(); }} }}",
        "for (int i = 0; ; i++) { if (i >= n) return; for (int j = 0; j <= i; j++) f(); }",
    ],
    ids=lambda source: source[-40:],
)
def test_nests_that_are_the_triangle(source):
    assert_means("loops", source, "i j", "n", LOWER)


@pytest.mark.parametrize(
    "body",
    [
        "if (i == j) a[i][j] = 1; else a[i][j] = 0;",
        "{ f(); if (i == j) continue; g(); }",
        "{ if (i == j) f(); g(); }",
        "if (verbose) print(i, j);",
        "{ if (failed || out.size() > most) return; f(); }",
        "{ do whatever if needed, for each pair @ it's all one }",
        "{ total += i; if (i == j) f(); }",
        "{ int k = next++; if (i == j) f(k); }",
        "if (0.5 * a[i] > a[j]) return true;",
        "{ f(); int k = a[j]; if (k > j) break; }",
        "{ int k = i; if (k++ > 3) continue; if (k < j) continue; f(); }",
        "{ while (busy()) { break; } for (auto& x : row) x = 0; do f(); while (0); }",
        'switch (i) { case 1: break; default: f<<<1, 2>>>(R"(})"); }',
    ],
)
def test_the_innermost_body_does_not_shape_the_map(body):
    assert_means("loops", f"{SQUARE} {body}", "i j", "n", BOX)


def test_a_guard_that_is_left_out_is_noted():
    (note,) = resolved("loops", f"{SQUARE}\n if (near(i, j)) f();")[2]
    assert note.startswith("loops, line 2: `if (near(i, j))` counts as part of the body")


@pytest.mark.parametrize(
    ("source", "variables", "parameters", "where", "ours"),
    [
        (
            *(KERNEL, "i j", "n w"),
            "0 <= i < n and max(0, i - 4) <= j < min(n, i + w, 1000) and i != j",
            {"order": ["-i"]},
        ),
        (
            *(f"{ROWS} for (size_t j = i; j-- > 0;)", "i j", "n", "0 <= j < i < n"),
            {"order": ["i", "-j"]},
        ),
        (
            *("for (int i = n; i > 0; i -= 3)", "i", "n", "0 < i <= n and (n - i) % 3 == 0"),
            {"order": ["-i"]},
        ),
        (
            "for (int i = -n; i < n; i++) if (i / 2 == 0 || i % 3 == -1) f();",
            *("i", "n", "-n <= i < n and (abs(i) < 2 or (i < 0 and i % 3 == 2))", {}),
        ),
        # A loop stops at the first value that fails, even if later ones would pass.
        (
            f"{ROWS} for (int j = i - w; j >= 0 && j <= i; j++)",
            *("i j", "n w", "0 <= i - w <= j <= i < n", {}),
        ),
        (
            f"{ROWS} {{ if (a[i]) continue; if (i == 5) break; }}",
            "i",
            "n",
            "0 <= i < n and i != 5",
            {},
        ),
        (f"{ROWS} if (n > 3) f();", "i", "n", "0 <= i < n > 3", {}),
        ("for (i = -5; i < (n_t) - 1; i++)", "i", "n_t", "-5 <= i < n_t - 1", {}),
        (
            "void A::f(const map<int, int>& m, unsigned n) const noexcept {"
            " for (vector<float>::size_type i = 0; i < n; i++) g(); }",
            *("i", "n", "0 <= i < n", {"assume": "n >= 0"}),
        ),
        (f"{ROWS} if (i == 5) break;", "i", "n", "0 <= i < min(n, 5)", {}),
        (
            "for (int i = 0, j = n - 1; i < j; i++, j--) for (int k = i; k <= j; k++)",
            *("i k", "n", "0 <= 2 * i < n - 1 and i <= k < n - i", {}),
        ),
        (
            "for (int in = 0; in < this->count; in++) for (int j = p->lo; j < v.size(); j++)",
            *("in_ j", "count_ p_lo v_size", "0 <= in_ < count_ and p_lo <= j < v_size", {}),
        ),
        # Sizes at which C would wrap around or not stop are left out.
        (
            "for (size_t i = 0; i < n; i++) for (size_t j = 0; j < i + w; j++)",
            *("i j", "n w", "0 <= i < n and 0 <= j < i + w", {"assume": "n >= 0 and w >= 0"}),
        ),
        (
            *("for (i = 0; i != n; i += 2)", "i", "n", "0 <= i < n and i % 2 == 0"),
            {"assume": "n >= 0 and n % 2 == 0"},
        ),
        ("for (size_t i = 0; i < n - 1; i++)", "i", "n", "0 <= i < n - 1", {"assume": "n >= 1"}),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_nests(source, variables, parameters, where, ours):
    assert_means("loops", source, variables, parameters, where, ours)


def test_a_nest_takes_the_other_keys():
    assert_means(
        *("loops", "for (int i = n; i > 0; i -= B) for (int j = 0; j < i / B; j++)", "i j", "n B"),
        "0 < i <= n and (n - i) % 4 == 0 and 0 <= j < i // 4",
        fix={"B": 4},
        order=["j"],
        assume="n > B",
    )
    assert (
        resolved("loops", "for (i = 0; i < count; i++)", assume="count > 2")[0].assume
        == "count_ > 2"
    )


MOD = "def mask_mod(b, h, q_idx, kv_idx):"
GRID = "0 <= q < Q and 0 <= v < V"
FACTORY = '''
"""A module's docstring, with a \\d in it."""
import torch
from torch import IntTensor, BoolTensor
from torch.nn.attention.flex_attention import _mask_mod_signature, and_masks
from attn_gym.masks import causal_mask

def build(w: int) -> _mask_mod_signature:
    if w < 0:
        raise ValueError(w)
    def recent(b: IntTensor, h: IntTensor, q_idx: IntTensor, kv_idx: IntTensor) -> BoolTensor:
        """Only the last w keys."""
        return q_idx - kv_idx < w
    both = and_masks(recent, causal_mask)
    both.__name__ = f"recent_{w}"
    return both

def main(device: str = "cpu"):
    draw(build(3), torch.ones(1, 1, 12, 8, device=device))

if __name__ == "__main__":
    w = 7
    main()
'''
IMAGE = """
def image_mask(side, kernel, halo=1):
    def place(index):
        return divmod(index, side)
    def mask(b, h, q, kv):
        (qy, qx), (ky, kx) = place(q), place(kv)
        centre = qx.clamp(kernel // 2, side - 1 - kernel // 2)
        return ((centre - kx).abs() <= kernel // 2) & (abs(qy - ky) <= halo)
    return mask
"""
IMAGE_WHERE = "abs(min(max(q % 6, 1), 4) - v % 6) <= 1 and abs(q // 6 - v // 6) <= 1"


@pytest.mark.parametrize(
    "source",
    [
        FACTORY,
        FACTORY.replace("\n", "\r\n"),
        "lambda b, h, q, kv: (q >= kv) & ~(q - kv >= w)",
        f"\t{MOD}\n\t\treturn torch.logical_and(q_idx.ge(kv_idx), torch.lt(q_idx - kv_idx, w))",
        "lambda b, h, q, k: (k == torch.clamp(k, min=q - w + 1, max=None).minimum(q)) * (w > 0)",
        "def f(b, h, q, k):\n d: int = q - k\n m = d >= 0\n m &= d < w\n return m.to(torch.bool)",
        f"{MOD}\n  return torch.where(q_idx < kv_idx, False, q_idx - kv_idx < w)",
        "lambda b, h, q, k: (q - k < w).where(q >= k, b.new_zeros((), dtype=torch.bool))",
        f"{MOD}\n  if kv_idx > q_idx:\n    return False\n  return q_idx - kv_idx < w",
        "def mask(self, b, h, q, kv):\n  return 0 <= q - kv < self.w",
        "def f(b, h, q, kv, w, lag=None): return 0 <= q - kv - (0 if lag is None else lag) < w",
        "def f(b, h, q, kv, size):\n  return 0 <= q - kv < size\nm = functools.partial(f, size=w)",
        f"{MOD} return 0 <= q_idx - kv_idx < w\ndef other(b, h, q, kv): return q < 2\n"
        "block = create_block_mask(mask_mod, None, None, 8, 8)\nblock",
    ],
    ids=lambda source: source[-40:],
)
def test_masks_that_are_the_window(source):
    assert_means("mask", source, "q v", "Q V w", f"{GRID} and 0 <= q - v < w")


def test_a_mask_that_is_passed_over_is_noted():
    source = f"{MOD} return 1\nclass Layer:\n def mask(self): return and_masks(mask_mod, self.m)"
    (note,) = resolved("mask", source)[2]
    assert "read as mask_mod; if you mean what line 3 makes" in note


@pytest.mark.parametrize(
    ("source", "parameters", "where", "more"),
    [
        (f"SPAN = 2 ** 3\n{MOD} return q_idx // SPAN == kv_idx >> 3", "", "q // 8 == v // 8", {}),
        (f"{MOD} return kv_idx <= q_idx + V - Q", "", "v <= q + V - Q", {"order": ["v"]}),
        (f"{MOD} return (kv_idx < z) | (q_idx < a + h)", "z a h", "v < z or q < a + h", {}),
        (f"{MOD} return kv_idx < prefix[b]", "prefix_b", "v < prefix_b", {}),
        (f"{MOD} return ((q_idx < 3) + (kv_idx < 3)) == 1", "", "q < 3 or v < 3", {}),
        (f"{MOD} return math.ceil(q_idx / 4) == kv_idx", "", "(q + 3) // 4 == v", {}),
        (
            f"{MOD}\n m = False\n for k in range(3):\n  m |= (q_idx - kv_idx == 2**k)\n return m",
            *("", "q - v == 1 or q - v == 2 or q - v == 4", {}),
        ),
        (IMAGE + "def small(side=6): return image_mask(side, 3)", "", IMAGE_WHERE, {}),
        (
            f"{MOD} return (q_idx > 2).to(q_idx.device).to(q_idx.dtype) + 1 == kv_idx",
            "",
            "v == (2 if q > 2 else 1)",
            {},
        ),
        (
            f"{MOD}\n m = q_idx > 2\n return ~m.where(kv_idx > 1, torch.zeros_like(m))",
            "",
            "q <= 2 or v <= 1",
            {},
        ),
        (f"{MOD} return ~torch.minimum(q_idx > 2, kv_idx > 1)", "", "q <= 2 or v <= 1", {}),
        (f"{MOD} return q_idx < torch.full_like(q_idx > 0, 3, dtype=torch.long)", "", "q < 3", {}),
        (IMAGE + "image_mask(6, kernel=3)", "", IMAGE_WHERE, {}),
        (IMAGE, "side kernel", IMAGE_WHERE, {"fix": {"side": 6, "kernel": 3}}),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_masks(source, parameters, where, more):
    assert_means("mask", source, "q v", f"Q V {parameters}", f"{GRID} and ({where})", **more)


@pytest.mark.parametrize(
    ("source", "parameters", "where", "more"),
    [
        ("[n] -> { S[i, j] : 0 <= j <= i < n }  # a remark", "n", LOWER, {"order": ["-j"]}),
        (
            "[m, n] -> { [i, j] : exists (e : i - j = 3e) and 0 <= i, j < n and floor(i/2) < m }",
            *("m n", f"{BOX} and (i - j) % 3 == 0 and i // 2 < m", {"assume": "m > 0"}),
        ),
        (
            "[n] -> { [i, j] : 0 <= i < n and j = i mod 4; [i, -1] : 0 <= i < n }",
            *("n", "0 <= i < n and (j == i % 4 or j == -1)", {}),
        ),
        (
            "[n, c] -> { [i, j] : 0 <= j < 2c and 0 <= c*i < n and j mod c = 0 }",
            *("n c", "0 <= 3 * i < n and (j == 0 or j == 3)", {"fix": {"c": 3}}),
        ),
        (
            "[n, c] -> { [i, j] : 0 <= i < n and j = c^2 }",
            "n c",
            "0 <= i < n and j == 9",
            {"fix": {"c": -3}},
        ),
    ],
)
def test_isl_sets(source, parameters, where, more):
    assert_means("isl", source, "i j", parameters, where, **more)


@pytest.mark.parametrize(
    ("form", "source", "message"),
    [
        ("loops", "x = 1;", "has no loop"),
        ("loops", "for i in range(n): pass", r"line 1: `for i in range` must be C"),
        ("loops", f"{ROWS} {{\n for (;;) f();", "line 1: `{` is never closed"),
        ("loops", f"{ROWS} /* f();", r"line 1: `/\*` is never closed"),
        (
            "loops",
            f"{ROWS}\n for (j = 0; j < k * i; j++)",
            r"line 2: `k \* i` .* give k a value in `fix`",
        ),
        (
            "loops",
            f"{SQUARE}\n\n if (j % k == 0) f();",
            "line 3: `j % k` .* give k a value in `fix`",
        ),
        ("loops", f"{ROWS} for (j = 0; i * j < n; j++)", r"`i \* j` is not affine"),
        ("loops", f"{SQUARE} if (j < 0.5 * i) f();", "`0.5` is not an integer"),
        ("loops", f"{SQUARE} if (j < sqrt(i)) f();", r"`sqrt\(i\)` works on floats"),
        ("loops", f"{SQUARE} if (j < (char)i) f();", "casts to"),
        ("loops", "for (i = 0; i < n; i += B)", "`i \\+= B` .* give B a value in `fix`"),
        ("loops", "for (i = 1; i < n; i *= 2)", "must add the same constant"),
        ("loops", "for (; i < n; i++)", "gives i no first value"),
        ("loops", "for (float x = 0; x < n; x++)", "not an integer"),
        ("loops", "for (i = 0; i < n; i--)", "never ends at n=1"),
        ("loops", f"{ROWS} for (j = 0; j != i; j += 2)", "never ends at n=3"),
        ("loops", "for (size_t i = n - 1; i >= 0; i--)", "unsigned wrap-around"),
        ("loops", SQUARE.replace("int", "unsigned") + " if (i - j < w) f();", "wrap-around at n=2"),
        ("loops", "for (int i = threadIdx.x; i < n; i += 32)", "`threadIdx.x` shares the loop"),
        (
            "loops",
            f"{ROWS} for (j = at[i]; j < at[i + 1]; j++)",
            r"`at\[i\]` reads data.*`lengths`",
        ),
        ("loops", f"{ROWS} {{ Row& r = rows[i]; for (j = 0; j < r.size(); j++); }}", "reads data"),
        (
            "loops",
            f"{ROWS} if (alive(i)) for (j = 0; j < i; j++)",
            r"`alive\(i\)` calls a function",
        ),
        ("loops", f"{ROWS} {{ for (j = 0; j < m; j++) f(); m--; }}", "carries m from one round"),
        ("loops", f"{ROWS} {{ f(); i += 2; }}", "its variable i changed"),
        (
            "loops",
            f"{ROWS} {{ for (j = 0; j < i; j++);\n if (i > 3) break; }}",
            "line 2: `break` ends",
        ),
        ("loops", f"{SQUARE} {{ f(); if (j == i) break; }}", "after some of its work"),
        ("loops", f"{SQUARE} if (j >= i) {{ f(); break; }}", "after some of its work"),
        ("loops", f"{SQUARE} {{ f(); int d = j - i; if (d > w) return; }}", "after some of its"),
        ("loops", f"{ROWS} {{ if (ok && i == 3) i++; f(); }}", "its variable i changed"),
        ("loops", f"{ROWS} {{ {{ int i = 0; f(i); }} ++(i); }}", "its variable i changed"),
        ("loops", "for (i = 0; i < v.size(); i++) v.push_back(i);", "carries v"),
        ("loops", "for (uint8_t i = n; i >= 0; i--)", "unsigned wrap-around"),
        ("loops", "KERNEL_LOOP(i, n) { for (j = 0; j < i; j++) f(); }", "or write it as one"),
        *(
            ("loops", f"{ROWS} {{ {between}; for (j = 0; j < end; j++) f(); }}", message)
            for between, message in [
                ("int k = i, end = 5; if (k > end) std::swap(k, end)", "changes end"),
                ("find(i, &end)", "changes end"),
                ("int &last = end; last--", "gives end a second name"),
                ("[[maybe_unused]] int end = i", "changes end"),
                ("auto [k, end] = find(i)", "changes end"),
                ("std::tie(k, end) = find(i)", "changes end"),
                ("static int end = 0; end++", "carries end"),
                ("row = rows + i; end = row->end", "`row.end` reads data"),
            ]
        ),
        ("loops", f"{SQUARE} {{ if (i + j > n) return; f(); }}", "leaves several loops"),
        ("loops", f"{ROWS} f();\n{ROWS} g();", "line 2: .* beside the loop on line 1"),
        ("loops", f"while (go) {ROWS}", r"`while \(go\)` cannot be read"),
        ("loops", f"{ROWS}\n#if A\n for (j = 0; j < i; j++)\n#endif", "line 3: .* under an #if"),
        (
            "loops",
            "".join(f"for ({x} = 0; {x} < n; {x}++)" for x in "abcdefg"),
            "at most 6 coordinates",
        ),
        ("loops", "for (i = 0; i < a + b + c + d + e + f + g; i++)", "the limit is 6; give some"),
        ("loops", "for (i = 0; i < 1L << 40; i++)", "must shift by 0 to 31"),
        ("loops", "for (i = 0; i < 99999999999; i++)", "limit for constants"),
        (
            "loops",
            f"{ROWS} if (i < 0) f();",
            "no point satisfies it.*read as `0 <= i < n and i < 0`",
        ),
        ("mask", "x = 1", "defines no function"),
        ("mask", f"{MOD}\n  return (", "line 2: '\\(' was never closed"),
        (
            "mask",
            f"{MOD}\n return doc[q_idx] == doc[kv_idx]",
            r"line 2: `doc\[q_idx\]` .*`lengths`",
        ),
        ("mask", IMAGE, "line 4: `divmod\\(index, side\\)` .* give side a value in `fix`"),
        ("mask", f"{MOD} return q_idx * k < kv_idx", r"`q_idx \* k` .* give k a value in `fix`"),
        ("mask", f"{MOD} return q_idx / 2 < kv_idx", "write // for integer division"),
        ("mask", f"{MOD} return q_idx >= kv_idx & q_idx < 3", "each comparison in parentheses"),
        ("mask", f"{MOD} return torch.rand(1) < q_idx", "calls rand, which is not known"),
        ("mask", f"{MOD} return __import__('os').getpid()", "calls __import__, which is not known"),
        ("mask", f"{MOD} return q_idx.to(torch.uint8) < 3", "bool, int32 and int64"),
        ("mask", f"{MOD}\n m = q_idx > 1\n m.logical_not_()\n return m", "line 3: .* in place"),
        ("mask", f"{MOD}\n m = n = q_idx > 1\n m &= kv_idx > 1\n return n", "another name too"),
        ("mask", f"def up(x):\n x += 1\n return x\n{MOD} return up(q_idx) > q_idx", "another name"),
        ("mask", f"{MOD}\n torch.neg_(q_idx)\n return q_idx < 0", "line 2: .* in place"),
        ("mask", f"{MOD} return torch.where(~full[b], q_idx > 1, True)", "write x == 0"),
        ("mask", "def f(w, b, h, q_idx, kv_idx): return q_idx < w", "third and fourth"),
        ("mask", "def f(h): return lambda b, head, q, k: q < h + head", "shares its name"),
        ("mask", f"def flip(f): return lambda *a: ~f(*a)\n@flip\n{MOD} return 1", "a decorator"),
        ("mask", f"{MOD}\n while 1: pass", "line 2: `while 1: pass` is not supported"),
        ("mask", f"{MOD} return mask_mod(b, h, q_idx, kv_idx)", "nests calls more than 16"),
        ("mask", f"{MOD} pass", "must give an integer or a truth value"),
        ("mask", "def f(score, b, h, q, kv): return score", "is a score_mod"),
        ("mask", f"{MOD} return 1\ndef g(b, h, q, v): return 1", "could mean mask_mod or g; add"),
        ("mask", f"{MOD} return 1\nm = and_masks(mask_mod, load())", "line 2: `load\\(\\)`"),
        ("mask", f"{MOD} return 1\nm = wrapped(mask_mod)", "calls wrapped, which is not known"),
        ("isl", "{ [i] :\n 0 <= i < n }", "line 2: unknown identifier, at 'n'; list parameters"),
        ("isl", "[n, c] -> { [i] : 0 <= c * i < n }", "line 1: .* needs a value in `fix`"),
        ("isl", "{ [i] : i = 0 } + { [i] : i = 1 }", "`\\+` follows the set"),
        ("isl", "{ [i] -> [j] : i = j }", "must be one set"),
        ("isl", "{ rat: [i] : 0 <= i <= 1 }", "`rat` cannot be used"),
        ("isl", "[n] -> { : n > 0 }", "has no coordinates"),
        ("isl", "{ [i] : 0 <= i < 2^999999999 }", "limit for constants"),
        ("isl", "{ [i] : 0 <= i < 2^2^99 }", "a plain number as its exponent"),
        ("isl", "{ [i] : i >= 0 }", "unbounded, since i has no upper bound"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_refusal_names_the_construct_its_line_and_the_remedy(form, source, message):
    with pytest.raises(BadInput, match=message):
        resolved(form, source)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"fix": {"m": 1}}, "fix: 'm' is not a parameter of `loops`, whose parameters are: n"),
        ({"lengths": "m"}, "lengths: 'm' is not a parameter"),
        ({"vars": ["i"]}, "vars: cannot be used with `loops`"),
        ({"isl": "{ [i] : i = 0 }"}, "exactly one of"),
        ({"order": ["k"]}, "order, column 1: `k` is unknown"),
        ({"assume": "m > 0"}, "assume, column 1: `m` is unknown"),
    ],
)
def test_the_other_keys_are_checked_against_the_text(more, message):
    with pytest.raises(BadInput, match=message):
        resolved("loops", ROWS, **more)


@pytest.mark.parametrize(
    ("form", "source", "message"),
    [
        ("loops", ROWS + "{" * 9_000 + "}" * 9_000, "nested more than 100 deep"),
        ("loops", ROWS + " if (i) " * 4_000, "nested more than 100 deep"),
        ("loops", f"for (i = 0; i < {'- ' * 1_500}n; i++)", "nested too deeply"),
        ("loops", f"for (i = 0; i < n{' + 1' * 9_000}; i++)", "longer than 4,000 characters"),
        (
            "loops",
            f"{ROWS} {{ int k = i; {'k = k + k;' * 40} if (k < n) f(); }}",
            "2,000 operations",
        ),
        ("loops", "#define D(x) x x\n" + "D(" * 40 + "1" + ")" * 40, "20,000 tokens"),
        ("loops", ROWS + "{" + "if (i == 1) continue;" * 2_000 + "f(); }", "300 expressions"),
        ("mask", f"{MOD} return {'-' * 30_000}q_idx", "nested"),
        (
            "mask",
            f"{MOD}\n" + " q_idx = q_idx + q_idx\n" * 40 + " return q_idx",
            "2,000 operations",
        ),
        ("mask", f"{MOD}\n" + " if q_idx < 1: h = 1\n" * 40 + " return h", "20,000 steps"),
        ("mask", f"{MOD} return q_idx < 9 ** 9 ** 9", "exponent from 0 to 31"),
        ("mask", f"{MOD}\n for a in range(999):\n  for c in range(999): pass", "20,000 steps"),
        ("isl", "{ [i] : i = " + "(" * 500 + "0" + ")" * 500 + "}", "nested more than 100 deep"),
        ("isl", "{ [i] : " + "i = 0 or " * 5_000 + "i = 1 }", "the limit is 2,000"),
        ("isl", "{ [a, b, c, d, e, f, g] }", "at most 6 coordinates"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_limit_refuses_within_a_second(form, source, message):
    start = time.process_time()
    with pytest.raises(BadInput, match=message):
        resolved(form, source)
    assert time.process_time() - start < 1


@pytest.mark.parametrize(
    "spec", [TRIANGLE, SPECS["gasket"], read_spec({"name": "t", "loops": ROWS})]
)
def test_any_order_survives_the_document(spec):
    free = read_spec(spec.document() | {"order": "any"})
    assert (spec.any_order, free.any_order, free.order) == (False, True, ())
    assert read_spec(json.loads(json.dumps(free.document()))) == free
    assert service().resolve(free).any_order


@pytest.mark.parametrize(
    ("form", "source", "more", "name"),
    [
        (
            "loops",
            "int limit = R * R; for (int y = -R; y <= R; y++) for (int x = -R; x <= R; x++)"
            " if (x * x + y * y <= limit) f();",
            *({}, "disc"),
        ),
        ("mask", f"{MOD} return q_idx >= kv_idx", {"lengths": "length"}, "document_causal"),
        ("mask", f"{MOD} return True", {"lengths": "length"}, "document_full"),
        ("isl", "[n] -> { [q, v] : 0 <= v <= q < n }", {"lengths": "n"}, "document_causal"),
    ],
)
def test_forms_reach_the_domains_that_have_a_table(form, source, more, name):
    size = (3, 0, 2) if more else (5,)
    expected = domain_of(CATALOGUE[name]).points(size, 999)
    assert resolved(form, source, **more)[1].points(size, 999) == expected


def test_pasted_json_may_keep_its_line_breaks():
    spec = parse_spec(b'{"name": "t", "loops": "for (i = 0; i < n; i++) // rows\r\n\tf();"}')
    assert spec.source == "for (i = 0; i < n; i++) // rows\n\tf();"


def code_of(record):
    source = service().maps.source(record["id"])
    return source[source.index("#ifndef") :]


def test_one_geometry_in_each_form_gives_the_same_code():
    forms = [
        {"vars": ["q", "v"], "params": ["Q", "V"], "where": f"{GRID} and v <= q"},
        {"loops": "for (int q = 0; q < Q; q++) for (int v = 0; v < min(V, q + 1); v++) f();"},
        {"mask": f"{MOD} return q_idx >= kv_idx"},
        {"isl": "[Q, V] -> { [q, v] : 0 <= q < Q and 0 <= v < V and v <= q }"},
    ]
    records = [derive(read_spec({"name": "causal"} | form)) for form in forms]
    assert {record["status"] for record in records} == {"proved"}
    maps = {re.search(r"causal_map\(.*?\n}", code_of(record), re.DOTALL)[0] for record in records}
    assert len(maps) == 1


def test_the_record_and_the_header_show_the_reading_and_regenerate_the_map(tmp_path):
    def run(spec, *more, **options):
        return snugmap("derive", spec, "--proposer=solver", "--bits=32", *more, **options)

    example = ROOT / "examples" / "neighbour_pairs.toml"
    first = run(example)
    record = json.loads(run(example, "--json").stdout)
    assert record["cached"]
    assert read_spec(record["given"]) == parse_spec(example.read_bytes())
    assert f"read as     (i, j) where {record['spec']['where']}; sorted by -i" in first.stderr
    imports = run(example, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert not any(slow in imports for slow in ("pycparser", "islpy", "sqlalchemy"))

    (tmp_path / "again.json").write_text(first.stdout.split("\n//\n")[1])
    assert run(tmp_path / "again.json").stdout == first.stdout


def test_the_server_derives_a_form_and_refuses_a_bad_one():
    with serving() as client:
        url = "/v1/maps?proposer=solver&bits=32&wait=100"
        record = client.post(url, json={"name": "t", "loops": f"{SQUARE} if (j <= i) f();"}).json()
        assert (record["status"], record["spec"]["vars"]) == ("proved", ["i", "j"])
        answer = client.post(url, json={"name": "t", "mask": f"{MOD} return ids[q_idx] > 0"})
        assert (answer.status_code, "mask, line 1" in answer.json()["detail"]) == (422, True)
