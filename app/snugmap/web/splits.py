"""The route that splits work. Plans take turns with checks, and are not stored."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi import Request as Call
from pydantic import Field

from snugmap import splits
from snugmap.domain.sizes import read_sizes
from snugmap.domain.tiling import read_tile
from snugmap.split.request import (
    MAX_WORK_BYTES,
    Cluster,
    SplitRequest,
    Work,
    parse_work,
    read_bytes,
)
from snugmap.store.record import Record
from snugmap.tune.cards import CARDS
from snugmap.verifier import Progress
from snugmap.web.body import read_body
from snugmap.web.checks import Line
from snugmap.web.context import service_of
from snugmap.web.maps import spec_body
from snugmap.web.schemas import EXAMPLE, Strict


class SplitOptions(Strict):
    size: str = Field("", description="Every parameter, as in n=100000 w=512.")
    nodes: int = 1
    gpus: int = Field(1, description="Of each node.")
    memory: str = Field("80GB", description="Of each GPU.")
    inside: str = Field("450GB/s", description="A GPU's bandwidth within its node.")
    between: str = Field("50GB/s", description="A node's bandwidth to the others.")
    rate: float = Field(Cluster.rate, description="A GPU's operations a second.")
    tile: str = Field("", description="Cut only between tiles of this shape, as in 128x128.")
    seconds: float = Field(5, le=60, description="About how long to look for a better plan.")
    row_bytes: int = Field(16, description="What a bare geometry reads for a coordinate.")
    program: Literal["h100", "h200", "a100", "rtx4090", "cpu"] | None = Field(
        None, description="Also give the MPI program, with its kernels tuned for this."
    )

    def request(self, work: Work) -> SplitRequest:
        amounts = (
            read_bytes(getattr(self, name), name) for name in ("memory", "inside", "between")
        )
        memory, inside, between = amounts
        cluster = Cluster(self.nodes, self.gpus, memory, inside, between, self.rate)
        wishes = (read_tile(self.tile), self.seconds, self.row_bytes)
        return SplitRequest(work, read_sizes([self.size], None), cluster, *wishes)


routes = APIRouter(tags=["splits"])


async def planned(call: Call, work: Work, options: SplitOptions) -> Record:
    request, line = options.request(work), call.app.state.checks
    assert isinstance(line, Line)

    def plan(progress: Progress) -> Record:
        record, script = splits.plan(request, progress)
        if options.program:
            card = CARDS.get(options.program)
            record["program"] = splits.write_program(
                service_of(call), record, script, card, progress
            )
        return record

    return await line.serve(call, lambda progress: line.take_turn(progress, lambda: plan(progress)))


@routes.post("/splits", openapi_extra=spec_body(EXAMPLE))
async def split_work(call: Call, options: Annotated[SplitOptions, Query()]) -> Record:
    """The body is a geometry, a kernel's spec, or a chain of kernels."""
    return await planned(call, parse_work(await read_body(call, MAX_WORK_BYTES)), options)
