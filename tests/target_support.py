"""Runs a map's Python and Triton modules against expected points. It needs no solver."""

import sys
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np

_KERNEL = """

@triton.jit
def run(domain, indices, out, n, BLOCK: tl.constexpr):
    lane = tl.arange(0, BLOCK)
    index = tl.load(indices + lane % n)
    {xs} = {name}_map(domain, index)
    results = ({xs} {name}_rank(domain, {xs}), {name}_contains(domain, {xs}), {following})
    for row in tl.static_range({rows}):
        tl.store(out + row * BLOCK + lane, results[row].to(tl.int64))
    tl.store(out + {rows} * BLOCK, {name}_count(domain).to(tl.int64))
"""
BLOCK = 256


def imported(source, path):
    path.write_text(source)
    location = spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = module = module_from_spec(location)
    location.loader.exec_module(module)
    return module


def check_arrays(kind, cases, xp):
    """A case is a size, its count, and some of its indices with their points."""
    for size, count, expected in cases:
        domain = kind(*size)
        indices = xp.asarray([index for index, _ in expected], "int64")
        points = domain.map(indices)
        assert domain.count == count
        assert type(points[0]) is xp.ndarray
        assert xp.stack(points, 1).tolist() == [list(point) for _, point in expected]
        assert domain.rank(*points).tolist() == indices.tolist()
        assert domain.contains(*points).all()
        inner = indices + 1 < count
        following = domain.next(*(axis[inner] for axis in points))
        assert xp.stack(following).tolist() == xp.stack(domain.map(indices[inner] + 1)).tolist()


def check_triton(case, folder, device):
    import torch

    name, axes = case["name"], case["axes"]
    xs = "".join(f"x{n}, " for n in range(axes))
    walks = f"def {name}_next(" in case["triton"]
    following = "".join(f"{name}_next(domain, {xs})[{n}], " for n in range(axes)) * walks
    rows = axes + 2 + axes * walks
    kernel = _KERNEL.format(name=name, xs=xs, following=following, rows=rows)
    module = imported(case["triton"] + kernel, folder / f"triton_{name}.py")
    for size, count, expected in case["cases"]:
        domain, expected = getattr(module, case["kind"])(*size), expected[-BLOCK:]
        indices = torch.tensor([index for index, _ in expected], device=device)
        out = torch.zeros((rows + 1, BLOCK), dtype=torch.int64, device=device)
        module.run[(1,)](domain.arguments(device), indices, out, len(expected), BLOCK)
        got = np.array(out.tolist())
        assert got[-1, 0] == count
        for lane, (index, point) in enumerate(expected):
            assert got[: axes + 2, lane].tolist() == [*point, index, 1]
            if walks and index + 1 < count:
                assert tuple(got[axes + 2 : -1, lane]) == domain.map(index + 1)


def same_block_mask(ours, theirs):
    import torch

    names = [
        f"{f}{s}_{p}" for f in ("", "full_") for s in ("kv", "q") for p in ("num_blocks", "indices")
    ]
    tensors = all(torch.equal(getattr(ours, name), getattr(theirs, name)) for name in names)
    return tensors and (ours.BLOCK_SIZE, ours.shape) == (theirs.BLOCK_SIZE, theirs.shape)
