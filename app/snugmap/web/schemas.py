"""The shapes of queries and answers."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from snugmap.budget import Budget
from snugmap.check import SECONDS
from snugmap.domain.sizes import read_sizes
from snugmap.domain.spec import Spec
from snugmap.domain.spec_lists import Entry
from snugmap.domain.tiling import read_tile
from snugmap.errors import BadInput
from snugmap.kernel.request import KernelRequest
from snugmap.kernel.spec import KernelSpec
from snugmap.request import MAX_BATCH, Request
from snugmap.tune.cards import CARDS

EXAMPLE = {"name": "triangle", "vars": ["i", "j"], "params": ["n"], "where": "0 <= j <= i < n"}

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Demand(Strict):
    require: Literal["gpu"] | None = Field(
        None, description="Answer only with a map enumerated on a GPU."
    )
    wait: float = Field(
        30, ge=0, le=600, description="Seconds to wait for a job before answering 202."
    )


class Options(Demand):
    proposer: Literal["auto", "llm", "solver"] = "auto"
    protocol: Literal["auto", "direct", "guided"] = "auto"
    bits: Literal["32", "64"] = "64"
    tile: str = Field("", description="Also map the tiles that hold a point, as in 128x64.")
    exhaustive: bool = Field(False, description="Also run the largest 32-bit size whole.")
    refresh: bool = Field(False, description="Derive again, whatever the cache holds.")
    attempts: int = Field(Budget.attempts, description="How many functions `direct` may ask for.")
    max_tokens: int | None = Field(None, description="The model's budget of tokens.")
    max_seconds: float | None = Field(None, description="The model's budget of time.")
    max_joules: float | None = Field(None, description="The model's budget of energy.")

    def request(self, spec: Spec) -> Request:
        budget = Budget(self.attempts, self.max_tokens, self.max_seconds, self.max_joules)
        choices = (int(self.bits), self.proposer, self.protocol, self.exhaustive)
        return Request(
            spec, *choices, bool(self.require), self.refresh, budget, read_tile(self.tile)
        )

    def requests(self, entries: Sequence[Entry]) -> list[Request | BadInput]:
        return [self.request(spec) if isinstance(spec, Spec) else spec for _, spec in entries]


class Patience(Strict):
    wait: float = Field(0, ge=0, le=600, description="Seconds to wait for the batch to be done.")


class BatchOptions(Patience, Options):
    """They hold for every item."""


class Specs(Strict):
    specs: list[Any] = Field(
        min_length=1,
        max_length=MAX_BATCH,
        description="Each a spec, or a name from the catalogue.",
        examples=[[EXAMPLE, "sliding_window"]],
    )


class CheckOptions(Strict):
    bits: Literal["32", "64"] = "64"
    seconds: float = Field(SECONDS, ge=1, le=600, description="About how long to search and prove.")


class KernelOptions(Demand):
    device: Literal["h100", "h200", "a100", "rtx4090", "cpu"] = Field(
        "h100", description="To tune for."
    )
    size: str = Field("", description="To tune for, as in n=8192 w=512.")
    tile: str = Field("", description="In place of the tuner's, as in 64x32.")
    bits: Literal["32", "64"] = "64"
    refresh: bool = Field(False, description="Build again, whatever the cache holds.")

    def request(self, spec: KernelSpec) -> KernelRequest:
        wishes = (CARDS.get(self.device), read_sizes([self.size], None), read_tile(self.tile))
        return KernelRequest(spec, *wishes, int(self.bits), bool(self.require), self.refresh)


class KernelSourceQuery(Strict):
    lang: Literal["cuda", "cupy", "opencl", "triton"] = "cuda"


class SourceQuery(Demand):
    lang: Literal["c", "python", "triton"] = "c"


class Paging(Strict):
    limit: int = Field(50, ge=1, le=200)
    before: int | None = Field(None, ge=0, lt=2**31, description="The `next` of the previous page.")


class Problem(BaseModel):
    kind: str
    detail: str


def answers(shape: type[BaseModel], description: str) -> dict[str, Any]:
    """For OpenAPI. It is JSON, whatever the route gives when it succeeds."""
    schema = {"$ref": f"#/components/schemas/{shape.__name__}"}
    return {"description": description, "content": {"application/json": {"schema": schema}}}


class Job(BaseModel):
    id: str
    state: State
    stage: str | None
    map_id: str | None
    kernel_id: str | None
    error: Problem | None


class Item(BaseModel):
    name: str | None
    state: State
    stage: str | None
    job_id: str | None
    map_id: str | None
    status: str | None = Field(description="The map's: proved, inferred or enumerated.")
    cached: bool
    error: Problem | None


class Batch(BaseModel):
    id: str
    done: bool
    counts: dict[State, int]
    items: list[Item]


class Page(BaseModel):
    items: list[dict[str, Any]]
    next: int | None
