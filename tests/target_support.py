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


def _with_kernel(case, folder):
    """The Triton module with `run` added, whether that walks, and how many rows it writes."""
    name, axes = case["name"], case["axes"]
    xs = "".join(f"x{n}, " for n in range(axes))
    walks = f"def {name}_next(" in case["triton"]
    following = "".join(f"{name}_next(domain, {xs})[{n}], " for n in range(axes)) * walks
    rows = axes + 2 + axes * walks
    kernel = _KERNEL.format(name=name, xs=xs, following=following, rows=rows)
    return imported(case["triton"] + kernel, folder / f"triton_{name}.py"), walks, rows


def compile_triton(case, folder):
    """For an H100, with arguments specialised as a launch would. Gives the kernels' binaries."""
    import torch
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.runtime.jit import create_function_from_signature

    target, (module, *_) = GPUTarget("cuda", 90, 32), _with_kernel(case, folder)
    backend, run, memory = make_backend(target), module.run, torch.zeros(1, dtype=torch.int64)
    bind = create_function_from_signature(run.signature, run.params, backend)
    largest = getattr(module, case["kind"])(*case["cases"][-1][0]).arguments("cpu")
    for domain in (largest, tuple(1 if type(value) is int else value for value in largest)):
        _, *signature = run._pack_args(backend, {}, *bind(domain, memory, memory, 7, BLOCK))
        yield triton.compile(ASTSource(run, *signature), target=target).asm["cubin"]


def check_triton(case, folder, device):
    import torch

    axes, (module, walks, rows) = case["axes"], _with_kernel(case, folder)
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
