"""How we configure DBOS, the job engine. It keeps its tables in our database."""

from dbos import DBOS

from whytree.service.db import Database


def migrate_engine(db: Database) -> None:
    DBOS.migrate(db.url.render_as_string(hide_password=False))
