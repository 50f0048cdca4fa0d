"""Checks the review queue against the log, so that no case can be hidden from its reviewers."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import Connection, exists, func, select

from whytree.service.decisions import queue
from whytree.service.infra.columns import has_table
from whytree.service.log import audit_log, search
from whytree.service.log.cases import cases_at, traffic_in
from whytree.service.log.integrity import Fault
from whytree.service.log.tables import records, review_counts, review_queue


def faults(conn: Connection) -> Iterator[Fault]:
    """For a log whose records and search columns have been checked. It holds a page at a time."""
    if not has_table(conn, review_queue):
        return
    waiting: Counter[str] = Counter()
    for opened in _openers(conn):
        waiting.update(model for model, _ in opened)
        for model in {model for model, _ in opened}:
            seqs = {seq for each, seq in opened if each == model}
            query = select(review_queue.c.seq).filter_by(model=model)
            query = query.where(review_queue.c.seq.between(min(seqs), max(seqs)))
            if lost := seqs - set(conn.scalars(query).all()):
                reason = f"Record {min(lost)} sent a case to review, but it is not in the queue."
                yield Fault(min(lost), reason)
    queued = select(review_queue.c.model, func.count()).group_by(review_queue.c.model)
    for table, counts in ((review_queue, queued), (review_counts, select(*review_counts.c))):
        if Counter({row[0]: row[1] for row in conn.execute(counts)}) != waiting:
            reason = f"The table {table.name} has other cases than stand at review on the log."
            yield Fault(audit_log.head(conn).seq, reason)


def _openers(conn: Connection) -> Iterator[set[tuple[str, int]]]:
    """The model and seq of each record since which a case has been waiting."""
    later = records.alias("later")
    is_followed = exists().where(later.c.subject == records.c.seq).label("is_followed")
    own = records.c
    outline = select(own.seq, own.subject, own.model, own.details, is_followed)
    query = outline.where(records.c.decision == queue.REVIEW)
    query, last = query.order_by(records.c.seq).limit(search.STREAMED_PAGE), 0
    while page := conn.execute(query.where(records.c.seq > last)).all():
        found, with_history, end = set(), [], page[-1].seq
        for seq, subject, model, details, has_later in page:
            if subject or has_later:
                with_history.append(subject or seq)
            elif traffic_in(details) != "trial":  # most are such, and need not be read again
                found.add((model, seq))
        openers = filter(None, map(queue.opener, cases_at(conn, with_history)))
        yield found | {(each.model, each.seq) for each in openers if last < each.seq <= end}
        last = end
