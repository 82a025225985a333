"""A model that runs on this machine's CPU, through mistralrs."""

import fcntl
import json
import os
import shutil
from collections import deque
from hashlib import sha256
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from snugmap.errors import Unavailable
from snugmap.propose.model import Question, Reply, without_thoughts
from snugmap.run.energy import Meter, cpu_meter

_FILES = ["*.json", "*.safetensors", "*.jinja", "merges.txt", "tokenizer.model"]
_QUANTISATION = "Q4K"  # reads a prompt several times faster than Q8_0 on a CPU with AVX2
_CACHED_PROMPTS = 16  # as mistralrs keeps
# Without this a small model may spend all its tokens on white space.
_COMPACT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class EmbeddedModel:
    protocols: tuple[str, ...] = ("guided",)

    def __init__(self, name: str) -> None:
        self.name = name
        self._runner: Any = None
        self._recent: deque[list[dict[str, str]]] = deque(maxlen=_CACHED_PROMPTS + 1)

    def _folder(self) -> str:
        """The hub is asked only for what its cache lacks, so a downloaded model works offline."""
        folder = Path(self.name).expanduser()
        if folder.is_dir():
            return str(folder)
        download = import_module("huggingface_hub").snapshot_download
        try:
            cached = Path(download(self.name, allow_patterns=_FILES, local_files_only=True))
            if _complete(cached):
                return str(cached)
        except OSError:
            pass
        return str(download(self.name, allow_patterns=_FILES))

    def _quantised(self, engine: Any) -> Path:
        """Quantising takes most of a minute, so its result is kept beside the hub's own cache."""
        weights = Path(self._folder()).resolve()
        stamps = [(file.name, file.stat().st_mtime_ns) for file in sorted(weights.iterdir())]
        recipe = (str(weights), stamps, metadata.version("mistralrs"), _QUANTISATION)
        key = sha256(repr(recipe).encode())
        shelf = Path(import_module("huggingface_hub").cached_assets_path("snugmap", "quantised"))
        folder = shelf / key.hexdigest()[:20]
        with (shelf / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                partial = shelf / "partial"
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                source = engine.Which.Plain(
                    model_id=str(weights),
                    write_uqff=str(partial / "model.uqff"),
                    dtype=engine.ModelDType.F16,
                )
                engine.Runner(which=source, in_situ_quant=_QUANTISATION)
                partial.rename(folder)
        return folder

    def load(self) -> None:
        os.environ.setdefault("RUST_LOG", "error")
        try:
            engine = import_module("mistralrs")
            folder = self._quantised(engine)
            shards = [str(shard) for shard in sorted(folder.glob("*.uqff"))]
            self._runner = engine.Runner(
                which=engine.Which.Plain(model_id=str(folder), from_uqff=shards)
            )
        except Exception as error:  # the hub's client and the engine raise many unrelated types
            cause = str(error).strip().partition("\n")[0]
            raise Unavailable(f"the model {self.name} cannot be loaded: {cause}") from error

    def meter(self) -> Meter:
        return cpu_meter()

    def _unrepeated(self, question: Question) -> list[dict[str, str]]:
        """mistralrs reads a prompt that it has cached whole all over again, but not one that
        differs at its end. So a resample gets a trailing space."""
        messages = [dict(message) for message in question.messages]
        while messages in self._recent:
            messages[-1]["content"] += " "
        self._recent.append(messages)
        return messages

    def ask(self, question: Question) -> Reply:
        """mistralrs takes no seed with a request: its samples come from one stream a process."""
        request = import_module("mistralrs").ChatCompletionRequest(
            model="default",
            messages=self._unrepeated(question),
            max_tokens=question.max_tokens,
            temperature=question.temperature,
            top_k=40,
            grammar=question.schema and json.dumps(question.schema | {"x-guidance": _COMPACT}),
            grammar_type=question.schema and "json_schema",
        )
        try:
            response = self._runner.send_chat_completion_request(request)
        except (ValueError, RuntimeError) as error:
            raise Unavailable(f"the model {self.name} failed: {error}") from error
        usage, choice = response.usage, response.choices[0]
        text, thoughts = without_thoughts(choice.message.content or "")
        return Reply(
            text,
            usage.prompt_tokens,
            usage.completion_tokens,
            choice.finish_reason == "length",
            choice.message.reasoning_content or thoughts,
        )


def _complete(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    weights = (
        json.loads(index.read_text())["weight_map"].values()
        if index.exists()
        else ["model.safetensors"]
    )
    return all(
        (folder / name).exists()
        for name in {*weights, "config.json", "tokenizer.json", "tokenizer_config.json"}
    )
