"""The shapes of queries and answers."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from snugmap.budget import Budget
from snugmap.check import SECONDS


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

    @property
    def budget(self) -> Budget:
        return Budget(self.attempts, self.max_tokens, self.max_seconds, self.max_joules)


class CheckOptions(Strict):
    bits: Literal["32", "64"] = "64"
    seconds: float = Field(SECONDS, ge=1, le=600, description="About how long to search and prove.")


class SourceQuery(Demand):
    lang: Literal["c", "python", "triton"] = "c"


class Paging(Strict):
    limit: int = Field(50, ge=1, le=200)
    before: int | None = Field(None, ge=0, lt=2**31, description="The `next` of the previous page.")


class Problem(BaseModel):
    kind: str
    detail: str


class Job(BaseModel):
    id: str
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    stage: str | None
    map_id: str | None
    error: Problem | None


class Page(BaseModel):
    items: list[dict[str, Any]]
    next: int | None
