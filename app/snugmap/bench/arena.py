"""One size of a domain on one device, where kernels are run, compared and timed."""

from array import array
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from snugmap.bench.pinned import launch_pinned
from snugmap.bench.schedules import Schedule
from snugmap.bench.sources import BOX_BLOCK, Box, Sources
from snugmap.bench.suite import Method, Suite
from snugmap.bench.workloads import SCATTERED, WORKLOADS
from snugmap.errors import BadInput, Unavailable
from snugmap.run.bundle import Trial, volume
from snugmap.run.devices import BLOCK, Device, Kernels, Launch, cores
from snugmap.run.tables import DOMAIN_WORDS, fill_domain

MAX_POINTS = {"cpu": 2**27, "gpu": 2**31}  # for a workload that stores or visits them all
MAX_BODIES = 2**24
_TOOL_WORK = 2**15


class Arena:
    def __init__(self, suite: Suite, device: Device, size: Trial) -> None:
        self.device, bundle = device, suite.bundle
        self.size = dict(zip(bundle.parameters, size.size, strict=True))
        self.sources = Sources.of(suite)
        self._tools = device.build(self.sources.tools())
        setup = device.build(bundle.source) if bundle.table else self._tools
        self.built = fill_domain(bundle, device, setup, size)
        self.nothing = device.zeros(1)
        (self.count,) = device.download(self.tool("count", device.zeros(1)))
        if not self.count:
            raise BadInput("--size: has no points, or lies outside the map's verified range")

    def build_all(self, sources: Iterable[str]) -> list[Kernels | Unavailable]:
        def build(source: str) -> Kernels | Unavailable:
            try:
                return self.device.build(source)
            except Unavailable as error:
                return error

        with ThreadPoolExecutor(cores()) as compilers:
            return list(compilers.map(build, sources))

    def tool(self, name: str, out: Any, words: int = 0, given: Any = None) -> Any:
        given = self.nothing if given is None else given
        buffers = [self.built.domain, given, self.device.upload(array("q", [words])), out]
        self._tools.launch(f"snugmap_{name}", buffers, _TOOL_WORK)
        return out

    def words(self, count: int) -> Any:
        """A buffer of this many 32-bit words."""
        return self.device.zeros(count // 2 + 1)

    def total(self, name: str, words: int, given: Any = None) -> int:
        parts = self.tool(name, self.device.zeros(_TOOL_WORK), words, given)
        return sum(self.device.download(parts)) % 2**64

    @cached_property
    def box(self) -> Box:
        limit = MAX_POINTS[self.device.backend]
        if self.count > limit:
            power = limit.bit_length() - 1
            raise BadInput(f"--size: has {self.count:,} points, and the limit here is 2^{power}")
        row = 2 * len(self.sources.fields) + 2
        found = self.device.download(self.tool("extent", self.words(_TOOL_WORK * row)))
        ends = array("i", array("q", found).tobytes())
        ends = ends[: row * sum(ends[row - 2 :: row])]
        return [(min(ends[n::row]), max(ends[n + 1 :: row])) for n in range(0, row - 2, 2)]

    @property
    def origin(self) -> int:
        return min(low for low, _ in self.box)

    @property
    def bodies(self) -> int:
        """That `distances` reads: one for each value of a coordinate."""
        return max(high for _, high in self.box) - self.origin + 1

    def blocks(self) -> dict[str, int]:
        """Of a launch over the bounding box: all, and those that hold no point."""
        *outer, (low, high) = self.box
        launched = volume(outer) * -((low - high - 1) // BOX_BLOCK)
        return {"launched": launched, "wasted": launched - self.total("blocks", low)}

    @cached_property
    def table(self) -> Any:
        return self.tool("tabulate", self.words(self.count * len(self.sources.fields)))

    def tile_domain(self, kernels: Kernels) -> Any:
        """Of the tiles that these kernels were built with."""
        domain = self.device.zeros(DOMAIN_WORDS)
        kernels.launch(f"{self.sources.name}_tiles_setup", [self.built.parameters, domain], 1)
        return domain


class Bout:
    """One workload's buffers in an arena."""

    def __init__(self, arena: Arena, workload: str) -> None:
        self.arena, self.name, self.workload = arena, workload, WORKLOADS[workload]
        self.points = words = SCATTERED if workload == "random" else arena.count
        self._origin = 0 if workload == "random" else arena.origin
        if workload == "distances":
            if arena.bodies > MAX_BODIES:
                raise BadInput("--workload distances: needs coordinates within 2^24 of each other")
            words = 4 * arena.bodies
        self._given = arena.nothing
        if self.workload.input:
            self._given = arena.tool(f"fill_{workload}", arena.words(words), words)
        self._room = arena.count if self.workload.stores else arena.device.most_workers
        self.out = arena.words(self._room)

    def source(self, method: Method, schedule: Schedule) -> str:
        backend = self.arena.device.backend
        return self.arena.sources.kernel(self.name, method, schedule, backend, self._origin)

    def launcher(
        self,
        kernels: Kernels,
        table: Any = None,
        block: int = BLOCK,
        *,
        own_time: bool = False,
        own_threads: bool = False,
    ) -> Launch:
        """For `own_time`, see `launch_pinned`. A kernel with `own_threads` starts them itself."""
        work = 1 if self.workload.alone else max(self.arena.count, _TOOL_WORK)
        table = self.arena.nothing if table is None else table
        buffers = [self.arena.built.domain, self._given, table, self.out]
        if self.arena.device.backend == "cpu" and work > 1 and not own_threads:
            return lambda repeats: launch_pinned(kernels, buffers, repeats, own_time)
        return lambda repeats: kernels.launch("snugmap_bench", buffers, work, repeats, block)

    def digest(self, launch: Launch) -> int:
        """Of what one launch leaves in a buffer that held none of it."""
        stores = self.workload.stores
        self.arena.tool("poison" if stores else "clear", self.out, self._room)
        launch(1)
        total = self.arena.total("digest" if stores else "sum", self._room, self.out)
        return total if stores else total % 2**32
