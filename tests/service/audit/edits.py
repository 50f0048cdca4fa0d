"""What a database's administrator could do to the throwaway databases of these tests."""

from contextlib import contextmanager

from sqlalchemy import delete, insert, select, update

from whytree.service.infra.columns import metadata
from whytree.service.log import chain
from whytree.service.log.tables import chain_head, records


def execute(db, *statements):
    with db.write() as conn:
        for statement in statements:
            conn.execute(statement)


def rows_of(db, table=records):
    with db.read() as conn:
        return [row._asdict() for row in conn.execute(select(table).order_by(*table.primary_key))]


def replace_log(db, rows, move_head=False):
    with db.write() as conn:
        conn.execute(delete(records))
        conn.execute(insert(records), rows)
        if move_head:
            head = {name: rows[-1][name] for name in ("seq", "hash", "at")}
            conn.execute(update(chain_head).values(head))


def cut(db, count):
    replace_log(db, rows_of(db)[:-count], move_head=True)


def rehashed(rows):
    previous, result = chain.START_HASH, []
    for row in rows:
        header = chain.Header(*(row[name] for name in chain.HEADER_COLUMNS))
        previous = chain.link(previous, row["seq"], row["at"], header, row["commitment"])
        result.append(row | {"hash": previous})
    return result


@contextmanager
def edited(db, table, where, **values):
    """The row at `where` with other values, for a while."""
    with db.write() as conn:
        before = conn.execute(select(table).filter_by(**where)).one()._asdict()
        conn.execute(update(table).filter_by(**where).values(values))
    try:
        yield
    finally:
        moved = {name: values.get(name, value) for name, value in where.items()}
        execute(db, update(table).filter_by(**moved).values(before))


def copy_of(db):
    return {table: rows_of(db, table) for table in metadata.sorted_tables}


def put_back(db, copy):
    """As a restore or a failover does, under servers that are running."""
    with db.write() as conn:
        for table in reversed(copy):
            conn.execute(delete(table))
        for table, rows in copy.items():
            if rows:
                conn.execute(insert(table), rows)
