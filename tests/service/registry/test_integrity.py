"""An edit of the registry's tables is refused on loading, or found by verification."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import delete, insert, select, update

from tests.support.credit import publish_model
from tests.support.tables import fitted, loans
from whytree.core.model import artifact
from whytree.service.compliance.verification import verify_database
from whytree.service.registry import publishing, store
from whytree.service.registry.catalog import Catalog
from whytree.service.registry.tables import alias_moves, aliases, models, version_chunks, versions
from whytree.service.schemas.problem import Problem


@pytest.fixture
def stored(db):
    for cut in (0.3, 0.7):
        publish_model(db, fitted(loans(cut=cut)), "loans")
    assert verify_database(db).ok
    return db


def swap_model(conn):
    """Put a well-formed model of the editor's choosing in the place of version 1."""
    content = artifact.dumps(fitted(loans(cut=0.9)))
    conn.execute(update(version_chunks).filter_by(version=1).values(content=content))
    return content


def test_a_model_whose_bytes_were_edited_is_refused(stored):
    with stored.write() as conn:
        swap_model(conn)
        with pytest.raises(Problem, match="was altered"):
            Catalog(8).load(conn, "loans", "live")
        assert Catalog(8).load(conn, "loans", 2).version == 2


def test_an_edited_model_is_found_out_even_with_a_matching_digest(stored):
    with stored.write() as conn:
        digest = store.digest_of(swap_model(conn))
        conn.execute(update(versions).filter_by(version=1).values(digest=digest))
        seq = store.find_version(conn, "loans", 1).seq
        with pytest.raises(Problem, match="was altered"):
            Catalog(8).load(conn, "loans", 1)
    assert verify_database(stored).first_bad_seq == seq


def test_verification_finds_every_other_edit_of_the_registry(stored):
    edits = [
        (versions, "author", "someone"),
        (versions, "dataset_hash", "0"),
        (versions, "hash", "0"),
        (versions, "metrics", {"auc": 1.0}),
        (versions, "recipe", {"target": "other"}),
        (aliases, "version", 2),
        (alias_moves, "actor", "someone"),
        (alias_moves, "at", datetime(2020, 1, 1, tzinfo=UTC)),
        (versions, "created_at", datetime(2020, 1, 1, tzinfo=UTC)),
        (models, "suspended", True),
    ]
    for table, column, value in edits:
        with stored.write() as conn:
            row = conn.execute(select(table)).first()
            one = update(table).filter_by(
                **{key.name: row._mapping[key] for key in table.primary_key}
            )
            conn.execute(one.values({column: value}))
        assert not verify_database(stored).ok, (table.name, column)
        with stored.write() as conn:
            conn.execute(one.values({column: row._mapping[column]}))
        assert verify_database(stored).ok


@pytest.mark.parametrize(
    "statement",
    [
        delete(versions).filter_by(version=2),
        insert(aliases).values(model="loans", alias="challenger", version=2),
    ],
    ids=["removed", "added"],
)
def test_verification_finds_rows_that_the_log_does_not_explain(stored, statement):
    with stored.write() as conn:
        conn.execute(statement)
    assert not verify_database(stored).ok


def test_a_model_of_many_chunks_loads_equal(db, monkeypatch):
    monkeypatch.setattr(publishing, "CHUNK_BYTES", 100)
    model = fitted(loans(), max_depth=4)
    publish_model(db, model, "loans")
    with db.read() as conn:
        assert len(conn.execute(select(version_chunks)).all()) > 10
        served = Catalog(1).load(conn, "loans", "live")
    assert artifact.dumps(served.model) == artifact.dumps(model)
    assert served.hash == artifact.model_hash(model)
