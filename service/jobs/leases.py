"""Which workers are alive. Each renews a lease, and the jobs of one that does not are requeued."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, func, insert, select, update

from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.jobs.tables import jobs, workers


def database_time(conn: Connection) -> datetime:
    """One clock for every machine. A SQLite file's users all share this machine's."""
    if conn.dialect.name == "sqlite":
        return now()
    moment: datetime = conn.execute(select(func.clock_timestamp())).scalar_one()
    return moment


def renew(db: Database, worker_id: str, lease_seconds: float) -> None:
    with db.write() as conn:
        expires_at = database_time(conn) + timedelta(seconds=lease_seconds)
        renewal = update(workers).where(workers.c.id == worker_id).values(expires_at=expires_at)
        if not conn.execute(renewal).rowcount:
            conn.execute(insert(workers).values(id=worker_id, expires_at=expires_at))


def alive(conn: Connection) -> set[str]:
    leased = select(workers.c.id).where(workers.c.expires_at > database_time(conn))
    return set(conn.scalars(leased))


def retire(db: Database, worker_id: str, on_purpose: bool = False) -> None:
    """Say that a worker is gone. Stopping one on purpose costs its jobs no attempt."""
    with db.write() as conn:
        conn.execute(delete(workers).where(workers.c.id == worker_id))
        conn.execute(
            update(jobs)
            .where(jobs.c.worker == worker_id, jobs.c.status == "running")
            .values(status="queued", stage=None, progress=0.0)
            .values(attempts=jobs.c.attempts - int(on_purpose))
        )


def lapsed(conn: Connection) -> set[str]:
    """The workers that have a running job and no lease."""
    return set(conn.scalars(select(jobs.c.worker).filter_by(status="running"))) - alive(conn)


def drop_expired(db: Database) -> None:
    with db.write() as conn:
        conn.execute(delete(workers).where(workers.c.expires_at <= database_time(conn)))
