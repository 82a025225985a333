"""The options that say how to derive, which several commands take."""

from typing import Annotated, Literal

from typer import Option

Proposer = Annotated[
    Literal["auto", "llm", "solver"], Option(help="auto: the model, then the solver.")
]
Protocol = Annotated[Literal["auto", "direct", "guided"], Option(help="How to ask the model.")]
Bits = Annotated[Literal["32", "64"], Option(help="The width of the index.")]
TileShape = Annotated[str, Option(metavar="AxB", help="Also map the tiles that hold a point.")]
Exhaustive = Annotated[bool, Option("--exhaustive", help="Also run the largest 32-bit size whole.")]
Require = Annotated[Literal["gpu"] | None, Option(help="Fail unless a GPU enumerates the map.")]
Refresh = Annotated[bool, Option("--refresh", help="Derive again, whatever the cache holds.")]
Attempts = Annotated[int, Option(help="How many functions `direct` may ask the model for.")]
MaxTokens = Annotated[
    int | None, Option(help="The model's budget of tokens, prompts and reasoning included.")
]
MaxSeconds = Annotated[float | None, Option(help="The model's budget of time.")]
MaxJoules = Annotated[float | None, Option(help="The model's budget of energy.")]
Server = Annotated[str | None, Option(metavar="URL", help="Derive on this server.")]
