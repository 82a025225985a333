"""Measures the time and the energy of a kernel's launch."""

import math
import time
from array import array
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from snugmap.run.bundle import Bundle
from snugmap.run.devices import Device, Gpu, Launch
from snugmap.run.energy import Energy, Meter, cpu_meter, gpu_meter
from snugmap.run.tables import fill_domain

# Seconds of repeated launches. NVML's counter moves only every 20 to 100 ms, and RAPL's every 1 ms.
_WINDOWS = {"nvml": 1.0, "rapl": 0.1, "estimated": 0.02}
_POLL_SECONDS, _MAX_POLLS = 0.01, 30
_MAX_LAUNCHES = 200_000


def _meter(device: Device | None) -> Meter:
    return gpu_meter(device.bus_id) if isinstance(device, Gpu) else cpu_meter()


def _watts(device: Device | None, busy: Callable[[float], object]) -> Energy:
    """The energy of one second of `busy`. NVML's window opens and closes as its counter moves."""
    meter = _meter(device)

    def at_a_tick() -> Energy:
        before = meter.stop()
        for _ in range(_MAX_POLLS * (meter.method == "nvml")):
            busy(_POLL_SECONDS)
            if (now := meter.stop()).joules != before.joules:
                return now
        return before

    start = at_a_tick()
    busy(_WINDOWS[meter.method])
    end = at_a_tick()
    joules = (end.joules or 0.0) - (start.joules or 0.0)
    return replace(end, joules=joules / (end.seconds - start.seconds), seconds=1.0)


def idle_watts(device: Device) -> float | None:
    """None unless a counter gives it."""
    second = _watts(device, time.sleep)
    return None if second.method == "estimated" else second.joules


def sustained(launch: Launch, device: Device | None) -> Energy:
    """Of one launch among many: the mean power while they run, times the time of one."""
    launch(1)
    once = max(launch(1), 1e-6)
    batches: list[tuple[int, float]] = []

    def busy(seconds: float) -> None:
        launches = min(_MAX_LAUNCHES, math.ceil(seconds / once))
        batches.append((launches, launch(launches)))

    second = _watts(device, busy)
    launches, seconds = max(batches)
    return replace(
        second, joules=(second.joules or 0.0) * seconds / launches, seconds=seconds / launches
    )


def measure_execution(bundle: Bundle, device: Device) -> dict[str, Any]:
    """For the kernel that writes once a point."""
    workload = bundle.workloads[device.backend]
    kernels = device.build(bundle.source)
    built = fill_domain(bundle, device, kernels, workload)
    points = min(workload.count or 0, built.count or 0) if bundle.table else workload.count or 0
    buffers = [built.domain, device.upload(array("q", [points])), device.zeros(points // 2 + 1)]
    launches = 0

    def write(repeats: int) -> float:
        nonlocal launches
        launches = max(launches, repeats)
        return kernels.launch(f"{bundle.name}_write", buffers, points, repeats)

    energy = sustained(write, device)
    return (
        {"backend": device.backend, "device": device.name}
        | vars(energy)
        | {
            "size": dict(zip(bundle.parameters, workload.size, strict=True)),
            "points": points,
            "joules_per_point": (energy.joules or 0.0) / points if points else None,
            "launches": launches,
        }
    )
