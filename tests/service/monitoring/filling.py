"""Fills the log with real, chained decisions, far sooner than a server could make them."""

import time
from contextlib import closing
from itertools import cycle, islice

import orjson

from tests.support.credit import ROWS
from whytree.service.decisions import queue
from whytree.service.log import chain
from whytree.service.log.appender import appender_for
from whytree.service.log.kinds import EventKind
from whytree.service.monitoring.aggregate_cache import AggregateCache
from whytree.service.registry import store

PER_COMMIT = 10_000


def fill_log(db, n, name="credit", rows=ROWS, outcomes=None):
    """Append `n` decisions of the live version on `rows`, over and over.

    Each has the reference `case-SEQ`. With `outcomes`, one for each of `rows`, every decision gets
    its row's outcome, unless that is None.
    """
    with db.read() as conn:
        version = store.find_version(conn, name, store.LIVE)
        model = store.load_model(conn, version)
    header = chain.Header(
        chain.DECISION, "admin", name, version.version, details='{"asked":"live"}'
    )
    decided = [(orjson.dumps(row), *model.pipeline.decide_json(row)) for row in rows[:n]]
    endless = zip(cycle(decided), cycle(outcomes or [None]))
    with closing(appender_for(db)) as appender:
        for done in range(0, n, PER_COMMIT):
            some, results = zip(*islice(endless, min(PER_COMMIT, n - done)), strict=True)
            with db.turn:
                head = appender.begin()
                entries = [(header, _decision(*each)) for each in enumerate(some, head.seq + 1)]
                sealed = chain.seal(head, entries)
                seq, at, last_hash = sealed[-1][:3]
                follow_ups = [
                    _outcome(name, version.version, *row[:3], value)
                    for row, value in zip(sealed, results, strict=True)
                    if value is not None
                ]
                waiting = [
                    (place, -queue.risk_of(model.policy, answer))
                    for place, (_, _, answer) in enumerate(some)
                    if answer["decision"] == queue.REVIEW
                ]
                sealed += chain.seal(chain.Head(seq, last_hash, at, 0), follow_ups)
                appender.commit(sealed, {name: waiting} if waiting else {})


def await_counts(db, name):
    """Until a worker has counted the live version's records, and so is at rest again."""
    with db.read() as conn:
        cache = AggregateCache(db, name, store.find_version(conn, name, store.LIVE).version)
    while any(cache.due()):
        time.sleep(0.2)


def _decision(seq, decided):
    row, answer, shared = decided
    content = b'{"reference":"case-%d","row":%b,"answer":%b}' % (seq, row, answer)
    return chain.personal_part(content, chain.search_columns(f"case-{seq}", shared))


def _outcome(name, version, seq, at, record_hash, value):
    details = f'{{"decision_id":"{chain.record_id(seq, at, record_hash)}"}}'
    header = chain.Header(EventKind.OUTCOME, "tests", name, version, seq, details=details)
    return header, chain.personal_part(orjson.dumps({"value": value}), chain.NOT_SEARCHABLE)
