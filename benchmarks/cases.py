"""Times `map` at scattered indices over the catalogue, and the BlockMask beside PyTorch's."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import snugmap


def scattered(paths):
    from snugmap import stages
    from snugmap.bench.measure import run_suite
    from snugmap.bench.plan import suite
    from snugmap.domain.spec import load_spec
    from snugmap.inspection import inspect
    from snugmap.run.devices import Cpu

    times = {}
    for path in paths:
        spec = inspect(load_spec(path))[0]
        candidate, _ = stages.draft(spec, 32, None)
        bundle = stages.bundle(spec, 32, candidate.header, None, None)
        work = suite(spec, candidate.header + candidate.kernel, bundle, ["random"])
        with TemporaryDirectory() as folder:
            results = run_suite(work, Cpu(Path(folder)), False, lambda _: None)
        times[spec.name] = results["workloads"]["random"]["entries"][0]["ns_a_point"]
    slowest = ", ".join(f"{n} {times[n]:.1f}" for n in sorted(times, key=times.get)[:-7:-1])
    print(f"{len(times)} maps, ns a point: median {median(times.values()):.1f}; slowest {slowest}")


def seconds(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def block_masks():
    import torch
    from torch.nn.attention.flex_attention import create_block_mask

    n, w = 2**15, 1024
    theirs, mask = seconds(
        lambda: create_block_mask(lambda b, h, q, v: (v <= q) & (q - v < w), 1, 1, n, n, "cpu")
    )
    window = snugmap.derive("sliding_window", tile=(128, 128)).module()
    runs = [seconds(lambda: window.Tiles(n, w).block_mask(n, n)) for _ in range(5)]
    pairs = zip(mask.as_tuple(), runs[0][1].as_tuple(), strict=True)
    assert all(torch.equal(a, b) for a, b in pairs if torch.is_tensor(a))
    ours = median(run[0] for run in runs)
    print(f"BlockMask of {n} tokens: {ours:.3f} s against {theirs:.1f} s, {theirs / ours:.0f}x")


def million(name, size):
    taken, mask = seconds(lambda: snugmap.block_mask(name, 2**20, 2**20, **size))
    tensors = {
        t.untyped_storage().data_ptr(): t.untyped_storage().nbytes()
        for t in mask.as_tuple()
        if hasattr(t, "shape")
    }
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    megabytes = sum(tensors.values()) / 1e6
    print(f"{name}, 2^20 tokens: {taken:.1f} s, tensors {megabytes:.1f} MB, peak {peak:.0f} MB")


if __name__ == "__main__":
    if sys.argv[1:] == ["million"]:
        million("sliding_window", {"n": 2**20, "w": 1024})
        million("lower_triangle", {"n": 2**20})
    elif sys.argv[1:]:
        scattered(map(Path, sys.argv[1:]))
    else:
        from snugmap.domain.catalogue import catalogue_files

        subprocess.run([sys.executable, __file__, "million"], check=True)
        scattered(catalogue_files().values())
        block_masks()
