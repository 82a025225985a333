"""The constructs that models use, against Python itself; and replies as they are laid out."""

import itertools
import math
import random

import pytest

from replies import RIGHT
from snugmap.check.machine import Run
from snugmap.direct.reply import find_code, read_map
from snugmap.errors import BadInput
from support import TRIANGLE

BODIES = [
    "if k == 0: return n, 0\nk, d = divmod(k, 3)\nx, y = map(k, n + 1)\nreturn 2 * y + d, x - k",
    "def ones(v):\n if v < 2: return v\n if v % 2: return 1 + ones(v // 2)\n"
    " return 2 * ones(v // 2)\nreturn ones(k), ones(n)",
    "try:\n x = [4, 5][n]\nexcept IndexError:\n raise KeyError\nreturn x, k",
    "for i in range(n):\n if k % 4 == i: break\nelse:\n i = -1\nreturn i, k",
    "p, x = [], 0\nfor s in (3**i for i in range(n)): x += s\np.append(x)\n"
    "a, b = (c + k for c in (1, 2))\nreturn p[0], a * b",
    "d = []\nwhile k:\n d.append(k % 3)\n k //= 3\n"
    "return sum(x * 5**i for i, x in enumerate(d)), len(d)",
    "d = [7]\nwhile k:\n d.insert(0, k % 4)\n k >>= 2\nreturn d[0], d[-1] + d[n % 3]",
    "d = []\nfor _ in range(n):\n d.append(k % 5)\n k //= 5\nd.reverse()\nreturn d[1], d[::-1][0]",
    "d, x = [1, 2], 0\nreturn d[k % 3], x",
    "d = []\nwhile k:\n d.append(k % 7)\n k //= 7\n"
    "x = 0\nwhile d:\n x = 2 * x + d.pop()\nreturn x, 0",
    "p = [0] * 3\np[k % 3] += n\np[-1] = p[0] + 1\nreturn p[2], sum(p)",
    "t = [(a, b) for a in range(3) for b in range(a + 1) if (a, b) != (1, 1)]\n"
    "return t[k % len(t)]",
    "t = []\nfor c in itertools.product((0, 2), repeat=2):\n"
    " if not any(c): continue\n t.append(c)\nreturn t[k % 3]",
    "t = {(0, 1): 5, (1, 0): -2, (1, 1): 9}\nreturn t[k % 2, n % 2], (k % 2, 0) in t",
    "s = 'up' if k % 2 else 'down'\nreturn {'up': 1, 'down': -1}[s], s == 'up'",
    "x = None\nif k % 3: x = k\nif x is None: x = -1\nreturn x, bin(k).count('1')",
    "if not isinstance(k, (int, float)) or type(n) != int: raise ValueError\nreturn (k,) + (n,)",
    "return max([k % 7, n, 3]), min(a * b for a, b in zip((1, -2, 3), (k, n, 4, 5)))",
    "k = [k for k in (k, n)][0] + k\nreturn (m := k % 5) + m, (k, n, k, 2)[1:][::2][1]",
    "x = 0\nfor i, v in enumerate(range(k % 9, -4, -3), 2): x += i * v\nreturn x, k % 4 in {1, 2}",
    "match k % 5:\n case 0 | 3: x = n\n case 1: return k, k\n case _: x = -n\n"
    "match k % 2, n % 2:\n case (0, 1): x += 7\n case (1, 1) | (-1, 0): x *= 2\nreturn x, k",
    "if k % 5 == 4: return None\nreturn all([k, n - 2]), (k % 2, n % 2, 1).count(1)",
]


def function(body):
    return "def map(k, n):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


@pytest.mark.parametrize("body", BODIES, ids=range(len(BODIES)))
def test_a_construct_means_what_it_does_in_python(body):
    names = {"math": math, "itertools": itertools}
    exec(function(body), names)
    source = f"import itertools\n{function(body)}"
    read, rng = read_map(find_code(source), TRIANGLE), random.Random(0)
    for k, n in [
        (0, 1),
        *((rng.randrange(4 ** rng.randrange(9)), rng.randrange(6)) for _ in range(40)),
    ]:
        try:
            expected = names["map"](k, n)
        except LookupError:
            expected = None
        assert Run(read.body, {"index": k, "p0": n}).point == expected, (k, n)


@pytest.mark.parametrize(
    "body",
    [
        "a = [0, 0]\nb = a\nb[0] = k\nreturn a",
        "a = [0, 0]\nb = (a, 1)\na[0] = k\nreturn b[0]",
        "a = [[0], [0]]\na[0][0] = k\nreturn k, k",
        "def put(t): t[0] = k\na = [0, 0]\nput(a)\nreturn a",
        "a = [0, 0]\ndef put(): a[0] = k\nput()\nreturn a",
        "a = [1, 2]\nx = 0\nfor v in a:\n a[1] = k\n x += v\nreturn x, 0",
        "a = [0] * 10**9\nreturn a[0], 0",
        "return [i for i in range(10**9)][k], 0",
    ],
    ids=range(8),
)
def test_what_a_copy_would_misread_is_refused(body):
    with pytest.raises(BadInput, match=r"line \d"):
        read_map(find_code(function(body)), TRIANGLE)


PLAIN = RIGHT["lower_triangle/isqrt"]


@pytest.mark.parametrize(
    "reply",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("    ", "\t"),
        PLAIN.replace("    ", "\xa0" * 4),
        PLAIN.replace("```", "~~~"),
        PLAIN.removesuffix("```"),
        f"Here it is: {PLAIN}",
        "> " + PLAIN.replace("\n", "\n> "),
        f"def map(k, n): return 0, 0\n</think>\n{PLAIN}",
        f"```python\ndef map(k, n):\n    return 0, 0\n```\nWait, that is wrong.\n{PLAIN}",
        f"{PLAIN}\n```python\n>>> map(4, 3)\n(2, 1)\n```",
        f"{PLAIN}\n```c\nint map(int k) {{ return k; }}\n```",
        PLAIN.replace("map(index, n)", "index_to_point(index, size)")
        + "\n```\ndef rank(i, j): return 0\n```",
        PLAIN.replace("map(", "map_to_2d(") + "\n```\ndef xy2d(i, j): return 0\n```",
    ],
    ids=range(13),
)
def test_the_layout_of_a_reply_does_not_matter(reply):
    read = read_map(find_code(reply), TRIANGLE)
    assert Run(read.body, {"index": 4, "p0": 3}).point == (2, 1)
