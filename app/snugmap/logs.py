"""A server's or a worker's log: one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime

from snugmap.errors import BadInput

_LEVELS = ("debug", "info", "warning", "error")
_log = logging.getLogger("snugmap")


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage().partition("\n")[0][:500],  # some add a whole traceback
        } | getattr(record, "facts", {})
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def start_logging(level: str) -> None:
    """Libraries are heard from `warning` up."""
    if (level := level.lower() or "info") not in _LEVELS:
        raise BadInput(f"SNUGMAP_LOG_LEVEL: must be one of {', '.join(_LEVELS)}")
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("dbos").addHandler(logging.NullHandler())  # or it adds a format of its own
    _log.setLevel(level.upper())


def log(event: str, level: int = logging.INFO, trace: bool = False, **facts: object) -> None:
    _log.log(level, event, exc_info=trace, extra={"facts": facts})
