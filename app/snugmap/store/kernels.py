"""Queries on kernels. Each was verified, and its sources never change."""

from sqlalchemy import ColumnElement, Engine, insert, select, update

from snugmap.errors import NoMap, NotFound
from snugmap.store.database import exclusively
from snugmap.store.record import Record
from snugmap.store.tables import KernelRow, MapRow

_SERVED = select(KernelRow.facts, MapRow.withdrawn).join(MapRow, MapRow.id == KernelRow.map_id)


class KernelStore:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def _one(self, which: ColumnElement[bool]) -> Record | None:
        with self._engine.connect() as connection:
            row = connection.execute(_SERVED.where(which)).first()
        if row and row.withdrawn:
            raise NoMap(f"the kernel's map was withdrawn, because it failed {row.withdrawn}")
        return row.facts | {"cached": True} if row else None

    def find(self, request_key: str) -> Record | None:
        return self._one(KernelRow.request_key == request_key)

    def get(self, kernel_id: str) -> Record:
        if record := self._one(KernelRow.id == kernel_id):
            return record
        raise NotFound(f"there is no kernel with the id {kernel_id[:40]!r}")

    def sources(self, kernel_id: str) -> dict[str, str]:
        query = select(KernelRow.sources).filter_by(id=self.get(kernel_id)["id"])
        with self._engine.connect() as connection:
            return connection.execute(query).scalar_one()

    def add(self, key: str, record: Record, sources: dict[str, str], supersede: bool) -> str:
        """Gives the id that now answers the request: another process's, if that came first."""
        holder = KernelRow.request_key == key
        with exclusively(self._engine) as connection:
            if (first := connection.scalar(select(KernelRow.id).where(holder))) and not supersede:
                return first
            connection.execute(update(KernelRow).where(holder).values(request_key=None))
            same = update(KernelRow).filter_by(id=record["id"]).values(request_key=key)
            if not connection.execute(same).rowcount:
                ids = {"id": record["id"], "request_key": key, "map_id": record["map_id"]}
                connection.execute(insert(KernelRow).values(**ids, facts=record, sources=sources))
        return str(record["id"])

    def add_source(self, kernel_id: str, lang: str, source: str, facts: Record) -> None:
        """Of a language that is made when it is first asked for. The first to come stays."""
        query = select(KernelRow.facts, KernelRow.sources).filter_by(id=kernel_id)
        with exclusively(self._engine) as connection:
            row = connection.execute(query).one()
            if lang not in row.sources:
                grown = {
                    "facts": row.facts | {lang: facts},
                    "sources": row.sources | {lang: source},
                }
                connection.execute(update(KernelRow).filter_by(id=kernel_id).values(grown))

    def page(self, limit: int, before: int | None) -> tuple[list[Record], int | None]:
        """Newest first, with the cursor of the next page."""
        query = _SERVED.add_columns(KernelRow.serial).where(MapRow.withdrawn.is_(None))
        query = query if before is None else query.where(KernelRow.serial < before)
        with self._engine.connect() as connection:
            rows = connection.execute(
                query.order_by(KernelRow.serial.desc()).limit(limit + 1)
            ).all()
        cursor = rows[limit - 1].serial if len(rows) > limit else None
        return [row.facts | {"cached": True} for row in rows[:limit]], cursor
