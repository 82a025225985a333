"""The macros that `check` and `loops` share, against the system's preprocessor."""

import random
import subprocess

import pytest

from snugmap.check.c_preprocessor import Preprocessor
from snugmap.domain.c_text import spelled, split_lines
from snugmap.domain.forms.c_tokens import tokenize

DEFINITIONS = """
#define N 4
#define SELF SELF + N
#define NOTHING
#define TWICE(x) (x + x)
#define FIRST(x, y) x
#define JOIN(x, y) x ## y
#define CALL(f, ...) f(__VA_ARGS__)
#define LOG(text, rest...) put(text, rest)
#define NONE() \\
    N /* a comment
    of two lines */ * 2
"""


def expression(rng, depth):
    def part():
        return expression(rng, depth - 1)

    forms = [
        lambda: rng.choice(["N", "SELF", "NOTHING", "a", "7", "TWICE", "NONE()"]),
        lambda: f"JOIN({rng.choice(['N', 'a', ''])}, {rng.choice(['N', '1', ''])})",
        lambda: f"TWICE({part()})",
        lambda: f"FIRST({part()}, ({part()}, {part()}))",
        lambda: f"CALL(g, {part()}, {part()})",
        lambda: f"LOG({part()}, {part()}, {part()})",
        lambda: f"{part()} - {part()}",
    ]
    return rng.choice(forms if depth else forms[:2])()


def test_both_readers_expand_as_the_compiler_does():
    rng = random.Random(1)
    source = DEFINITIONS + "".join(f"{expression(rng, 3)} ;\n" for _ in range(80))
    source += "#define SAY(text, ...) put(text, ## __VA_ARGS__)\nSAY(a) SAY(a, N, b) CALL(g)"
    output = subprocess.check_output(["cc", "-E", "-P", "-"], input=source, text=True)
    expected = " ".join(map(spelled, split_lines(output)))
    assert spelled(Preprocessor({}, bool).run(split_lines(source))) == expected
    assert spelled(tokenize(source)) == expected


@pytest.mark.parametrize(
    ("source", "read"),
    [
        ("#define SIZE(p) p->size\nSIZE(a) + SIZE(this->b)", "a.size + b.size"),
        ("typedef long index;\nindex i = p.index;", "long i = p.index ;"),
        ("using T = std::size_t;\n::std::min((T)a[0].c)", ":: min ( ( size_t ) a [ 0 ] . c )"),
        ('f(R"x(a)"\n})x", \'"\') // \\\n gone\nand true', 'f ( "" , "" ) && 1'),
    ],
)  # fmt: skip
def test_a_loop_nests_names_are_joined_after_its_macros(source, read):
    assert spelled(tokenize(source)) == read
