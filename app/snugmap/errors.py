"""Every failure that a user can meet, with its exit status and HTTP status."""


class SnugmapError(Exception):
    exit_status = 1
    http_status = 500
    kind = "error"

    def document(self) -> dict[str, str]:
        return {"kind": self.kind, "detail": str(self).encode(errors="replace").decode()}


class BadInput(SnugmapError):
    """The spec, an option or a setting is at fault."""

    exit_status = 2
    http_status = 422
    kind = "bad_input"


class NotFound(BadInput):
    http_status = 404
    kind = "not_found"


class TooLarge(BadInput):
    http_status = 413
    kind = "too_large"


class NoMap(SnugmapError):
    """No proposal passed verification."""

    http_status = 422
    kind = "no_map"


class Undecided(SnugmapError):
    """A limit of time or memory ran out before there was a verdict."""

    exit_status = 3
    http_status = 422
    kind = "undecided"


class Crashed(Undecided):
    """A child process died, so another try may well end otherwise."""


class Unavailable(SnugmapError):
    """The model, a GPU, the compiler, the database or the server cannot be used."""

    http_status = 503
    kind = "unavailable"


class DatabaseDown(Unavailable):
    """It cannot be reached, or is busy. A job waits for it."""


class ModelDown(Unavailable):
    """Its server does not answer, or has a fault of its own. A job may wait for it."""


class Busy(SnugmapError):
    """The queue is full."""

    http_status = 429
    kind = "busy"


class Unfinished(SnugmapError):
    http_status = 409
    kind = "unfinished"


class Cancelled(SnugmapError):
    http_status = 409
    kind = "cancelled"


_FAMILY: list[type[SnugmapError]] = [
    SnugmapError,
    *SnugmapError.__subclasses__(),
    NotFound,
    TooLarge,
]
BY_KIND = {error.kind: error for error in _FAMILY}
