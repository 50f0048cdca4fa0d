"""How connections to PostgreSQL are set up."""

from typing import Any

import psycopg
from sqlalchemy import Engine, create_engine, event

from whytree.service.settings import Settings

# A frozen process must not keep the log's lock from the others, nor may they wait for ever.
# And whatever the server's default, a commit that we report has reached its disk.
POSTGRES_WRITER_SETTINGS = """
SET idle_in_transaction_session_timeout = '{seconds}s';
SET lock_timeout = '{seconds}s';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""


def make_engine(settings: Settings, writes: bool, **pool: Any) -> Engine:
    seconds = settings.database_timeout_seconds
    engine = create_engine(
        settings.url,
        max_overflow=settings.database_connections,
        pool_pre_ping=True,
        isolation_level="READ COMMITTED" if writes else "REPEATABLE READ",
        execution_options={"postgresql_readonly": not writes},
        connect_args={
            "connect_timeout": seconds,
            "tcp_user_timeout": seconds * 1000,
            "keepalives_idle": seconds,
            "application_name": "whytree",
        },
        **pool,
    )

    def configure(connection: psycopg.Connection[Any], _record: object) -> None:
        connection.execute(POSTGRES_WRITER_SETTINGS.format(seconds=seconds))
        connection.commit()

    if writes:
        event.listen(engine, "connect", configure)
    return engine
