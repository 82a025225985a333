"""Stand-ins for a model: one that answers at random, and one that gives a model a trial's seed."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from random import Random
from typing import Any

from snugmap.errors import Unavailable
from snugmap.propose.model import Model, Question, Reply
from snugmap.run.energy import Energy, cpu_meter


class RandomModel:
    """It never reads the question. Each field is drawn evenly from what its schema allows."""

    name = "random"
    protocols: tuple[str, ...] = ("guided",)

    def __init__(self, seed: str) -> None:
        self._random = Random(seed)

    def load(self, heartbeat: Callable[[], None]) -> None:
        """There is nothing to load."""

    def ask(self, question: Question, heartbeat: Callable[[], None]) -> tuple[Reply, Energy]:
        meter = cpu_meter()
        assert question.schema
        fields = question.schema["properties"]
        text = json.dumps({name: self._draw(field) for name, field in fields.items()})
        return Reply(text, None, None), meter.stop()

    def _draw(self, field: Mapping[str, Any]) -> object:
        if "enum" in field:
            return self._random.choice(field["enum"])
        return self._random.randint(field["minimum"], field["maximum"])


class SeededModel:
    """Each question gets the next seed of one stream."""

    def __init__(self, model: Model, seed: str) -> None:
        self.name, self.protocols = model.name, model.protocols
        self._model, self._random = model, Random(seed)

    def load(self, heartbeat: Callable[[], None]) -> None:
        self._model.load(heartbeat)

    def ask(
        self, question: Question, heartbeat: Callable[[], None]
    ) -> tuple[Reply | Unavailable, Energy]:
        return self._model.ask(replace(question, seed=self._random.getrandbits(31)), heartbeat)
