"""Builds a domain, with its table if it has one, in a device's memory."""

from array import array
from dataclasses import dataclass
from typing import Any

from snugmap.run.bundle import Bundle, Trial
from snugmap.run.devices import Device, Kernels

DOMAIN_WORDS = 4096


@dataclass(frozen=True)
class Built:
    count: int | None  # None: init refused the size, or there is no table
    parameters: Any
    domain: Any
    table: Any  # which the domain points to


def build_table(bundle: Bundle, device: Device, kernels: Kernels, trial: Trial) -> Built:
    room, count = device.zeros(2), device.zeros(1)
    kernels.launch("snugmap_room", [device.upload(array("q", [*trial.size, 0])), room], 1)
    entry_bytes, entries = device.download(room)
    parameters = device.upload(array("q", [*trial.size, *(trial.lengths or [entries])]))
    table = device.zeros(max(entries, len(trial.lengths), 0) * entry_bytes // 8 + 1)
    domain = device.zeros(DOMAIN_WORDS)
    kernels.launch(f"{bundle.name}_setup", [parameters, domain, table, count], 1)
    (points,) = device.download(count)
    return Built(None if points < 0 else points, parameters, domain, table)


def fill_domain(bundle: Bundle, device: Device, kernels: Kernels, trial: Trial) -> Built:
    if bundle.table:
        return build_table(bundle, device, kernels, trial)
    domain, size = device.zeros(DOMAIN_WORDS), device.upload(array("q", [*trial.size, 0]))
    kernels.launch(f"{bundle.name}_setup", [size, domain], 1)
    return Built(None, size, domain, None)
