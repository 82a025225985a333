"""The dashboard's queries: searching maps, and the latest jobs and batches."""

from collections.abc import Mapping
from functools import cache

from sqlalchemy import func, select, true

from snugmap.domain.catalogue import catalogue_files
from snugmap.domain.spec import Spec, load_spec, read_spec
from snugmap.domain.tiling import tile_text
from snugmap.store.jobs import IS_ACTIVE
from snugmap.store.maps import Maps
from snugmap.store.record import Record
from snugmap.store.tables import BatchRow, ItemRow, JobRow, MapRow

WITHDRAWN = "withdrawn"
_MAX_WORDS = 1500  # bytes, since PostgreSQL limits an entry of an index
_MAX_TERMS = 12


@cache
def catalogue() -> dict[str, Spec]:
    return {name: load_spec(path) for name, path in catalogue_files().items()}


def description(facts: Record) -> str:
    """The catalogue's, if this is its geometry. A map keeps none of its own."""
    if not (entry := catalogue().get(facts["name"])):
        return ""
    return entry.description if entry.document() == facts.get("given", facts["spec"]) else ""


def kind_of(facts: Record) -> str:
    spec = facts["spec"]
    if "where" not in spec:
        return "fractal" if "fractal" in spec else "points"
    if "lengths" in spec:
        return "segments"
    return "curved" if "a table of" in facts["range"] else "affine"


def listing(facts: Record) -> Record:
    """The columns that a map is found by."""
    spec = read_spec(facts["spec"])
    tiles = f"tiles {tile_text(facts['tiles']['shape'])}" if "tiles" in facts else ""
    words = [spec.name, facts["id"], f"{facts['bits']}-bit", tiles, facts["model"]]
    text = " ".join(filter(None, [*words, description(facts), spec.where]))
    return {
        "kind": kind_of(facts),
        "axes": len(spec.variables) + bool(spec.lengths),
        "status": facts["status"],
        "proposer": facts["proposer"],
        "words": text.lower().encode(errors="replace")[:_MAX_WORDS].decode(errors="ignore"),
    }


def _subject(request: Record) -> Record:
    """Not asked of PostgreSQL, which cannot look inside JSON that holds a NUL anywhere."""
    spec = request.get("kernel", request).get("spec", {})
    return {"name": spec.get("name"), "is_kernel": "kernel" in request}


class Gallery(Maps):
    def search(
        self, text: str, filters: Mapping[str, str | int], skip: int, limit: int
    ) -> tuple[list[Record], int]:
        """Newest first, and how many match in all. Every word of the text must occur."""
        withdrawn = filters.get("status") == WITHDRAWN
        tests = [
            MapRow.withdrawn.is_not(None) if withdrawn else MapRow.withdrawn.is_(None),
            *(
                getattr(MapRow, key) == value
                for key, value in filters.items()
                if value != WITHDRAWN
            ),
            *(
                MapRow.words.contains(term, autoescape=True)
                for term in text.lower().split()[:_MAX_TERMS]
            ),
        ]
        page = select(MapRow.serial).where(*tests).order_by(MapRow.serial.desc())
        with self._engine.connect() as connection:
            total = connection.execute(select(func.count()).where(*tests)).scalar_one()
            serials = connection.scalars(page.offset(skip).limit(limit)).all() if total else []
        found = self._records(MapRow.serial.in_(serials))
        return [record | {"withdrawn": row.withdrawn} for row, record in found], total

    def entry(self, map_id: str) -> Record:
        """As `get`, but also of a map that was withdrawn."""
        for row, record in self._records(MapRow.id == map_id):
            return record | {"withdrawn": row.withdrawn, "request_key": row.request_key}
        return self.get(map_id)

    def job_request(self, job_id: str) -> Record | None:
        with self._engine.connect() as connection:
            return connection.execute(select(JobRow.request).filter_by(id=job_id)).scalar()

    def latest_jobs(self, limit: int) -> list[Record]:
        """Those that are running, and then the newest that were asked for singly."""
        fields = (JobRow.id, JobRow.state, JobRow.stage, JobRow.error, JobRow.created_at)
        jobs = select(JobRow.request, *fields).order_by(JobRow.created_at.desc()).limit(limit)
        with self._engine.connect() as connection:
            rows = [
                row
                for which in (JobRow.state == "running", JobRow.solo == true())
                for row in connection.execute(jobs.where(which)).mappings()
            ]
        return list({row["id"]: {**row, **_subject(row["request"] or {})} for row in rows}.values())

    def latest_batches(self, limit: int) -> list[Record]:
        """Each with its number of items, and of those that have not ended."""
        items = select(func.count()).select_from(ItemRow).where(ItemRow.batch_id == BatchRow.id)
        left = items.join(JobRow, JobRow.id == ItemRow.job_id).where(IS_ACTIVE, ~ItemRow.cancelled)
        query = select(BatchRow.id, BatchRow.created_at, items.label("size"), left.label("left"))
        with self._engine.connect() as connection:
            rows = connection.execute(query.order_by(BatchRow.created_at.desc()).limit(limit))
            return [dict(row) for row in rows.mappings()]
