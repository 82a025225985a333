"""The gallery's queries, and the migration that fills what they read, on both databases."""

from sqlalchemy import text

from processes import tiny
from snugmap.domain.spec import read_spec
from snugmap.store.gallery import Gallery
from support import derive, service


def test_search_after_the_migration(database):
    disc = {"name": "a_disc", "vars": ["y", "x"], "where": "x*x + y*y <= 99"}
    first, second = (derive(read_spec(spec))["id"] for spec in (tiny(0, "aXdisc"), disc))
    with service().engine.begin() as connection:
        for statement in (
            *(f"DROP INDEX {name}" for name in ("gallery", "latest_jobs")),
            *(
                f"ALTER TABLE maps DROP {c}"
                for c in ("kind", "axes", "status", "proposer", "words")
            ),
            *("DROP TABLE kernels", "ALTER TABLE jobs DROP kernel_id"),
            "UPDATE alembic_version SET version_num = '0004'",
        ):
            connection.execute(text(statement))
    gallery = Gallery(service().engine)

    def found(words="", skip=0, **filters):
        records, total = gallery.search(words, filters, skip, 9)
        return [record["id"] for record in records], total

    assert found("DISC 32-bit", axes=2) == ([second, first], 2)
    assert found(skip=1) == ([first], 2)
    assert found("a_d") == found(kind="curved") == found(second[:9]) == ([second], 1)
    assert found("%") == found("\0'") == found(proposer="llm") == ([], 0)
    gallery.withdraw(first, "somehow")
    assert (found(), found(status="withdrawn")) == (([second], 1), ([first], 1))
    assert gallery.latest_jobs(9) == gallery.latest_batches(9) == []
