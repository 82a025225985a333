"""The schema. A change here needs a migration, and a new `record.REVISION`."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Text,
    TypeDecorator,
    text,
    true,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


def now() -> datetime:
    return datetime.now(UTC)


class _AnyText(TypeDecorator[str]):
    """PostgreSQL stores no NUL, and neither database half a surrogate pair."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Base(DeclarativeBase):
    type_annotation_map: ClassVar = {
        dict[str, Any]: JSON(none_as_null=True),
        str: _AnyText,
        float: Double,
        datetime: DateTime(timezone=True),
    }
    created_at: Mapped[datetime] = mapped_column(default=now)


class MapRow(Base):
    __tablename__ = "maps"
    # It covers a search, which then reads none of the large rows.
    __table_args__ = (
        Index("gallery", "serial", "withdrawn", "kind", "axes", "status", "proposer", "words"),
    )

    serial: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    request_key: Mapped[str | None] = mapped_column(unique=True)  # None once it is superseded
    fingerprint: Mapped[str] = mapped_column(index=True)
    facts: Mapped[dict[str, Any]]  # the part of the record that never changes
    inquiry: Mapped[dict[str, Any] | None]
    withdrawn: Mapped[str | None]  # the disagreement that a later enumeration found
    source: Mapped[str] = mapped_column(deferred=True)
    kernel: Mapped[str] = mapped_column(deferred=True)
    pushed: Mapped[str | None] = mapped_column(deferred=True)  # see Candidate.pushed_header
    certificate: Mapped[bytes | None] = mapped_column(deferred=True)  # see Verdict.certificate
    targets: Mapped[list["TargetRow"]] = relationship()
    # From `facts`: see gallery.listing.
    kind: Mapped[str] = mapped_column(server_default="")
    axes: Mapped[int] = mapped_column(server_default="0")
    status: Mapped[str] = mapped_column(server_default="")
    proposer: Mapped[str] = mapped_column(server_default="")
    words: Mapped[str] = mapped_column(server_default="")


class RunRow(Base):
    __tablename__ = "runs"

    serial: Mapped[int] = mapped_column(primary_key=True)
    map_id: Mapped[str] = mapped_column(ForeignKey("maps.id"), index=True)
    findings: Mapped[dict[str, Any]]  # an enumeration and an execution


class TargetRow(Base):
    __tablename__ = "targets"

    map_id: Mapped[str] = mapped_column(ForeignKey("maps.id"), primary_key=True)
    lang: Mapped[str] = mapped_column(primary_key=True)
    source: Mapped[str]
    checked: Mapped[bool] = mapped_column(default=False)  # it is not served until then


class BenchmarkRow(Base):
    __tablename__ = "benchmarks"

    serial: Mapped[int] = mapped_column(primary_key=True)
    map_id: Mapped[str] = mapped_column(ForeignKey("maps.id"), index=True)
    device: Mapped[str]
    results: Mapped[dict[str, Any]]


class KernelRow(Base):
    __tablename__ = "kernels"

    serial: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True)
    request_key: Mapped[str | None] = mapped_column(unique=True)  # None once it is superseded
    map_id: Mapped[str] = mapped_column(ForeignKey("maps.id"))
    facts: Mapped[dict[str, Any]]
    sources: Mapped[dict[str, Any]]  # by language


class AttemptRow(Base):
    __tablename__ = "attempts"

    serial: Mapped[int] = mapped_column(primary_key=True)
    map_id: Mapped[str | None] = mapped_column(ForeignKey("maps.id"), index=True)
    job_id: Mapped[str | None] = mapped_column(index=True)
    spec: Mapped[dict[str, Any]]
    proposer: Mapped[str]
    model: Mapped[str | None]
    protocol: Mapped[str | None]
    prompt: Mapped[str]
    reply: Mapped[str]
    prompt_tokens: Mapped[int | None]
    completion_tokens: Mapped[int | None]
    energy: Mapped[dict[str, Any]]  # with the seconds taken
    verdict: Mapped[str]
    reason: Mapped[str]


_ACTIVE = text("state IN ('queued', 'running')")


class JobRow(Base):
    __tablename__ = "jobs"
    __table_args__ = (
        Index(
            "active_work", "work_key", unique=True, sqlite_where=_ACTIVE, postgresql_where=_ACTIVE
        ),
        Index("latest_jobs", "solo", "created_at"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    work_key: Mapped[str]  # equal for jobs that would do the same
    request: Mapped[dict[str, Any] | None]
    state: Mapped[str] = mapped_column(index=True)
    stage: Mapped[str | None]
    # Set in an active job, it means that only the run on a GPU is left to do.
    map_id: Mapped[str | None] = mapped_column(ForeignKey("maps.id"))
    error: Mapped[dict[str, Any] | None]
    kernel_id: Mapped[str | None]
    role: Mapped[str] = mapped_column(server_default="proof")  # of the workers that may take it
    turn: Mapped[int] = mapped_column(server_default="0")  # how often it has been queued again
    solo: Mapped[bool] = mapped_column(server_default=true())  # wanted not only by batches
    worker: Mapped[str | None]  # the last to take it; any other gives way


class BatchRow(Base):
    __tablename__ = "batches"

    id: Mapped[str] = mapped_column(primary_key=True)


class ItemRow(Base):
    """It has its job's state, unless it has an outcome of its own."""

    __tablename__ = "batch_items"

    batch_id: Mapped[str] = mapped_column(ForeignKey("batches.id"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str | None]
    job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    map_id: Mapped[str | None] = mapped_column(ForeignKey("maps.id"))  # found in the cache
    error: Mapped[dict[str, Any] | None]  # refused as it was read
    cancelled: Mapped[bool] = mapped_column(default=False)


class WorkerRow(Base):
    """A process that runs the job engine. The others remove it once its beats stop."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    beats: Mapped[int]
    facts: Mapped[dict[str, Any]]  # its host, roles and model


class TrialRow(Base):
    """One proposer's try at one domain. Its attempts have `key` as their job_id."""

    __tablename__ = "trials"

    serial: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)  # covers all that the outcome depends on
    proposer: Mapped[str]
    model: Mapped[str | None]
    protocol: Mapped[str | None]
    suite: Mapped[str]
    domain: Mapped[str]
    points: Mapped[int]  # how many were given
    seed: Mapped[int]
    accepted: Mapped[bool]  # by the verifier, which knows only the given points
    ordered: Mapped[float]  # the share of the true points that come at their own index
    any_order: Mapped[float]  # the share that come at any index
    prompt_tokens: Mapped[int | None]
    completion_tokens: Mapped[int | None]
    seconds: Mapped[float]
    joules: Mapped[float | None]
    energy_method: Mapped[str | None]
    details: Mapped[dict[str, Any]]
