"""Runs the revisions, for `whytree migrate` and for the `alembic` command alike."""

from alembic import context
from sqlalchemy import Connection

from whytree.service.infra.settings import Settings
from whytree.service.migrate import all_tables, migration_transaction


def is_ours(name: str | None, kind: str, _parents: object) -> bool:
    """Other tables may sit beside ours, such as those of the job engine that 0.2.0 used."""
    return kind != "table" or name in all_tables().tables


def run(conn: Connection) -> None:
    context.configure(
        connection=conn,
        target_metadata=all_tables(),
        include_name=is_ours,
        render_as_batch=True,
        transactional_ddl=True,
    )
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with migration_transaction(Settings()) as opened:
        run(opened)
