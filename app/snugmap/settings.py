"""Settings, from the environment. Importing this must stay quick: a cached derive needs it."""

import os
import re
from dataclasses import dataclass, field, fields
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

EMBEDDED_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LLM_SECONDS = 900  # for one question


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Settings:
    home: Path
    database_url: str = field(repr=False)
    llm_url: str = field(default="", repr=False)
    llm_model: str = ""
    llm_key: str = field(default="", repr=False)
    token: str = field(default="", repr=False)
    llm_seconds: str = ""
    log_level: str = ""
    llm_machine: str = ""

    @staticmethod
    def from_environment() -> "Settings":
        def get(name: str) -> str:
            return os.environ.get(f"SNUGMAP_{name}", "").strip()

        data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
        home = Path(get("HOME") or data / "snugmap").expanduser().absolute()
        database = get("DATABASE_URL") or f"sqlite:///{home / 'snugmap.db'}"
        database = re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", database)
        plain = {each.name: get(each.name.upper()) for each in fields(Settings)[2:]}
        return Settings(home, database, **plain)

    @property
    def model(self) -> str | None:
        """The name of the model that would be asked, if one is installed or configured."""
        if self.llm_url:
            return self.llm_model
        return self.llm_model or EMBEDDED_MODEL if find_spec("mistralrs") else None
