"""Replies in the styles of large models. Each is right for the spec that its name begins with."""

THINKING = """<think>
Row i starts at i(i+1)/2. First try:
```python
def map(index, n):
    return index // n, index % n
```
No, that is a box.
</think>

The rows start at **triangular numbers**, so solve $i(i+1)/2 \\le k$:

```
k = i * (i + 1) / 2 + j   =>   i = floor((sqrt(8k + 1) - 1) / 2)
```

### Code
1. The function:

   ```python
   import math
   from typing import Tuple

   def map(index: int, n: int) -> Tuple[int, int]:
       \"\"\"Row and column.

       >>> map(4, 3)
       (2, 1)
       \"\"\"
       if not isinstance(index, int) or isinstance(index, bool) or index < 0:
           raise ValueError(f"bad index: {index}")
       i = int((math.sqrt(8 * index + 1) - 1) / 2)
       return (i, index - i * (i + 1) // 2)
   ```

2. Example usage:

   ```python
   for k in range(6):
       print(k, map(k, 3))  # (0, 0), (1, 0), …
   assert map(5, 3) == (2, 2)
   ```
"""

LOWER_TRIANGLE = {
    "thinking": THINKING,
    "isqrt": """```python
from math import isqrt

def map(index, n):
    i = (isqrt(8 * index + 1) - 1) // 2
    return i, index - i * (i + 1) // 2
```""",
    "unfenced": """Sure! Here is the function you asked for:

import math

def find_point(n):
    if n < 0:
        return None  # not an index
    root = math.isqrt(8 * n + 1)
    row = (root - 1) >> 1
    return (row, n - (row * (row + 1) >> 1))

It runs in O(1) time, and doesn't loop.
""",
    "quarter": """
def map(k, n):
    if type(k) is not int:
        raise TypeError
    i = math.floor((2 * k + 0.25) ** 0.5 - 0.5)
    return [i, int(k - i * (i + 1) / 2)]
""",
    "ceiling": """
def map(k, n):
    i = math.ceil((math.sqrt(8 * (k + 1) + 1) - 1) / 2) - 1
    return i, k - math.comb(i + 1, 2)
""",
    "corrected": """
tri = lambda t: t * (t + 1) // 2

def _check(k):
    assert k >= 0, "negative"

def map(k, n):
    _check(k)
    i = int(math.sqrt(2 * k))
    while tri(i) > k:
        i -= 1
    while tri(i + 1) <= k:
        i += 1
    return i, k - tri(i)
""",
    "bisection": """
def map(k, n):
    lo, hi = 0, n - 1
    while lo < hi:
        mid = (lo + hi + 1) // 2
        if mid * (mid + 1) // 2 <= k:
            lo = mid
        else:
            hi = mid - 1
    return lo, k - lo * (lo + 1) // 2
""",
    "halving_steps": """
def map(k, n):
    i, step = 0, 1 << 27
    while step:
        further = i + step
        if further * (further + 1) // 2 <= k:
            i = further
        step >>= 1
    return i, k - i * (i + 1) // 2
""",
    "newton": """The helper:
```py
def int_sqrt(v):
    x, y = v, (v + 1) // 2
    while y < x:
        x, y = y, (y + v // y) // 2
    return x
```
And the map:
```py
def map(k, n):
    i = (int_sqrt(8 * k + 1) - 1) // 2
    return i, k - i * (i + 1) // 2
""",
}

TETRAHEDRON = {
    "icbrt": """
def map(index):
    i = icbrt(6 * index)
    if i * (i + 1) * (i + 2) // 6 > index:
        i -= 1
    rest = index - i * (i + 1) * (i + 2) // 6
    j = (isqrt(8 * rest + 1) - 1) >> 1
    return (i, j, rest - j * (j + 1) // 2)
""",
    "rounded": """
import math

def tetra(t: int) -> int:
    return t * (t + 1) * (t + 2) // 6

def map(index: int, n: int):
    if index == 0:
        return (0, 0, 0)
    layer = round((6 * index) ** (1 / 3))
    while tetra(layer) > index:
        layer -= 1
    while tetra(layer + 1) <= index:
        layer += 1
    rest = index - tetra(layer)
    row = int((math.sqrt(8 * rest + 1) - 1) // 2)
    return layer, row, rest - row * (row + 1) // 2

if __name__ == "__main__":
    print([map(k, 4) for k in range(20)])
""",
    "doubling": """
def index_to_point(k):
    def through(layer):
        return (layer + 1) * (layer + 2) * (layer + 3) // 6
    left, right = 0, 1
    while through(right) <= k:
        right *= 2
    while left < right:
        middle = (left + right) >> 1
        if through(middle) > k:
            right = middle
        else:
            left = middle + 1
    k -= through(left - 1) if left > 0 else 0
    a, b, best = 0, left, 0
    while a <= b:
        m = a + (b - a) // 2
        if m * (m + 1) // 2 <= k:
            best, a = m, m + 1
        else:
            b = m - 1
    return left, best, k - best * (best + 1) // 2
""",
}

CONDENSED_PAIRS = {
    "isqrt": """
def map(k, n):
    i = n - 2 - (math.isqrt(4 * n * (n - 1) - 8 * k - 7) - 1) // 2
    return i, k + i + 1 - n * (n - 1) // 2 + (n - i) * (n - i - 1) // 2
""",
    "quadratic": """
def map(k, n):
    b = 2 * n - 1
    i = int((b - math.sqrt(b * b - 8 * k)) / 2)
    return i, k - i * (b - i) // 2 + i + 1
""",
    "bisection": """
def map(k, n):
    def before(i):
        return i * n - i * (i + 1) // 2
    lo, hi = 0, n - 1
    while hi - lo > 1:
        mid = (lo + hi) // 2
        lo, hi = (mid, hi) if before(mid) <= k else (lo, mid)
    return lo, k - before(lo) + lo + 1
""",
}

SLIDING_WINDOW = {
    "two_parts": """
def map(index, n, w):
    head = w * (w + 1) // 2
    if index < head:
        q = (math.isqrt(8 * index + 1) - 1) // 2
        return q, index - q * (q + 1) // 2
    row, column = divmod(index - head, w)
    return w + row, row + 1 + column
""",
}

STRIPE = {
    "table": """
def map(index, n):
    if index == 0:
        return 0, 0
    i, offset = divmod(index, 5)
    point = (i, i + ([0, 1][offset] if offset < 2 else offset))
    return point
""",
}

CROSS = {
    "table": """
CELLS = [(1, 0), (0, 1), (1, 1), (2, 1), (1, 2)]
def map(index, level):
    x = y = 0
    for depth in range(level):
        index, digit = divmod(index, 5)
        dx, dy = CELLS[digit]
        x += dx * 3 ** depth
        y += dy * 3 ** depth
    return x, y
""",
}

MORTON = {
    "sum": """
def map(index, level):
    x = sum(((index >> (2 * b)) & 1) << b for b in range(level))
    y = sum(((index >> (2 * b + 1)) & 1) << b for b in range(level))
    return x, y
""",
    "masks": """
def compact(v):
    v &= 0x5555555555555555
    for shift, mask in ((1, 0x3333333333333333), (2, 0x0F0F0F0F0F0F0F0F), (4, 0x00FF00FF00FF00FF),
                        (8, 0x0000FFFF0000FFFF), (16, 0xFFFFFFFF)):
        v = (v | (v >> shift)) & mask
    return v

def map(index, level):
    return compact(index), compact(index >> 1)
""",
}

GASKET = {
    "branches": """
def map(index, level):
    x, y, step = 0, 0, 1
    while index > 0:
        digit = index % 3
        if digit == 1:
            x += step
        elif digit == 2:
            y += step
        step *= 2
        index //= 3
    return x, y
""",
    "digit_list": """
def map(index, level=None):
    moves = {0: (0, 0), 1: (1, 0), 2: (0, 1)}
    digits = []
    while index:
        digits.append(index % 3)
        index //= 3
    point = [0, 0]
    for digit in reversed(digits):
        for axis in range(2):
            point[axis] = 2 * point[axis] + moves[digit][axis]
    return tuple(point)
""",
}

MENGER = {
    "recursive": """
def cells():
    found = []
    for z in range(3):
        for y in range(3):
            for x in range(3):
                if sum(1 for c in (x, y, z) if c == 1) <= 1:
                    found.append((x, y, z))
    return found

def map(index):
    if index == 0:
        return 0, 0, 0
    block, digit = divmod(index, 20)
    corner = map(block)
    return tuple(3 * c + offset for c, offset in zip(corner, cells()[digit]))
""",
    "comprehension": """
KEPT = [(x, y, z) for z in range(3) for y in range(3) for x in range(3) if (x, y, z).count(1) < 2]

def map(index, level):
    x = y = z = 0
    scale = 1
    while index:
        index, digit = divmod(index, len(KEPT))
        dx, dy, dz = KEPT[digit]
        x, y, z = x + dx * scale, y + dy * scale, z + dz * scale
        scale *= 3
    return x, y, z
""",
}

RIGHT = {
    f"{name}/{style}": reply
    for name, styles in {
        "lower_triangle": LOWER_TRIANGLE,
        "tetrahedron": TETRAHEDRON,
        "condensed_pairs": CONDENSED_PAIRS,
        "sliding_window": SLIDING_WINDOW,
        "stripe": STRIPE,
        "cross": CROSS,
        "morton": MORTON,
        "gasket": GASKET,
        "menger": MENGER,
    }.items()
    for style, reply in styles.items()
}

HILBERT = """This is the Hilbert curve. Its orientation flips with the order, so I use an even one.

```python
def rotate(side, x, y, rx, ry):
    if ry == 0:
        if rx == 1:
            x, y = side - 1 - x, side - 1 - y
        return y, x
    return x, y

def d2xy(side, d):
    x = y = 0
    s = 1
    while s < side:
        rx = 1 & (d // 2)
        ry = 1 & (d ^ rx)
        x, y = rotate(s, x, y, rx, ry)
        x += s * rx
        y += s * ry
        d //= 4
        s *= 2
    return x, y

def map(index):
    side = 1
    while side * side <= index:
        side *= 4
    return d2xy(side, index)
```
"""

HILBERT_BY_STATES = """
TURNS = {
    "a": [(0, 0, "d"), (0, 1, "a"), (1, 1, "a"), (1, 0, "b")],
    "b": [(1, 1, "c"), (0, 1, "b"), (0, 0, "b"), (1, 0, "a")],
    "c": [(1, 1, "b"), (1, 0, "c"), (0, 0, "c"), (0, 1, "d")],
    "d": [(0, 0, "a"), (1, 0, "d"), (1, 1, "d"), (0, 1, "c")],
}

def map(index, order=8):
    x, y, state = 0, 0, "a"
    for level in range(order - 1, -1, -1):
        dx, dy, state = TURNS[state][(index >> (2 * level)) & 3]
        x, y = (x << 1) | dx, (y << 1) | dy
    return x, y
"""

SPIRAL = """
import math

def map(index):
    if index == 0:
        return (0, 0)
    ring = math.ceil((math.sqrt(index + 1) - 1) / 2)
    side, step = divmod(index - (2 * ring - 1) ** 2, 2 * ring)
    if side == 0:
        return (ring, step - ring + 1)
    elif side == 1:
        return (ring - 1 - step, ring)
    elif side == 2:
        return (-ring, ring - 1 - step)
    else:
        return (step - ring + 1, -ring)
"""

SPIRAL_RANK = """
def rank(x, y):
    ring = max(abs(x), abs(y))
    last = (2 * ring + 1) ** 2 - 1
    if y == -ring:
        return last - (ring - x)
    if x == -ring:
        return last - 2 * ring - (y + ring)
    if y == ring:
        return last - 4 * ring - (x + ring)
    return last - 6 * ring - (ring - y)
"""

ZIGZAG = """
def map(k):
    d = (math.isqrt(8 * k + 1) - 1) // 2
    t = k - d * (d + 1) // 2
    return (t, d - t) if d % 2 == 0 else (d - t, t)
"""

# Rows of 8, each in the order of a Gray code.
GRAY_ROWS = """
def map(k):
    row, t = divmod(k, 8)
    return (t ^ (t >> 1) ^ (row & 7), row)
"""

GRAY_ROWS_RANK = """
def rank(x, y):
    code, t = x ^ (y & 7), 0
    while code:
        t ^= code
        code >>= 1
    return 8 * y + t
"""

GASKET_BY_ROWS = """
def map(k):
    # The first 2^m rows hold 3^m points, and the next 2^m hold two copies of each of those rows.
    m = 0
    while 3 ** (m + 1) <= k:
        m += 1
    y, copies = 0, 1
    for bit in range(m, -1, -1):
        if k >= copies * 3 ** bit:
            k -= copies * 3 ** bit
            y |= 1 << bit
            copies *= 2
    x, rest = 0, y
    while rest:
        lowest = rest & -rest
        x += lowest * (k & 1)
        k, rest = k >> 1, rest ^ lowest
    return x, y
"""

GASKET_WALK = """
def map(k):
    y = 0
    while k >= 2 ** bin(y).count("1"):
        k -= 2 ** bin(y).count("1")
        y += 1
    for x in range(y + 1):
        if x & y == x:
            if k == 0:
                return x, y
            k -= 1
"""
