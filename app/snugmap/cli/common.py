"""What several commands share."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from snugmap.cli.output import say
from snugmap.settings import Settings

if TYPE_CHECKING:
    from snugmap.service import Service

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def open_service() -> "Service":
    from snugmap.isolate import warm_up

    warm_up()
    from snugmap.service import Service

    return Service(Settings.from_environment())


@contextmanager
def sole_deriver(settings: Settings, key: str) -> Iterator[None]:
    """Commands that make one request at once take turns, so all but the first find it cached."""
    with (settings.home / "requests.lock").open("w") as locks:
        place = int(key[:12], 16)
        try:
            fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
        except (BlockingIOError, PermissionError):
            say("waiting for another command that is deriving the same")
            fcntl.lockf(locks, fcntl.LOCK_EX, 1, place)
        yield
