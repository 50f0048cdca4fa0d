"""Checkpoints of SQLite's write-ahead log (WAL) that cannot race a writer.

SQLite before 3.51.3 has the WAL-reset bug (https://sqlite.org/wal.html#walresetbug). A checkpoint
reads the WAL's length, another connection's commit starts the WAL afresh, and the checkpoint then
marks frames as copied that never were. Those commits are lost.

So automatic checkpoints are off, and ours run while a second connection, the guard, holds a lock
that rules this out. Asking for a FULL or TRUNCATE checkpoint would not do: if it cannot get the
write lock, it goes ahead without. The one other checkpoint, as the last connection closes, has an
exclusive lock on the whole database.
"""

import os
import sqlite3
import time
import weakref
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

CHECKPOINT_FRAMES = 250  # a checkpoint holds up decisions, so keep each one short
TRUNCATE_WAIT_SECONDS = 0.05  # for a lock or for readers. Decisions wait meanwhile

# From https://sqlite.org/fileformat2.html#walformat
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_PAGE_SIZE, _WAL_SALT, _FRAME_SALT = slice(8, 12), slice(16, 24), slice(8, 16)


class CheckpointingConnection(sqlite3.Connection):
    """After a commit that leaves the WAL long, it copies the WAL into the database file."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._changes = 0
        super().execute("PRAGMA wal_autocheckpoint = 0")

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        cursor = super().execute(sql, parameters)
        if not self.in_transaction:
            self._checkpoint_if_due()
        return cursor

    def commit(self) -> None:
        super().commit()
        self._checkpoint_if_due()

    def close(self) -> None:
        if guard := vars(self).pop("_guard", None):
            guard.close()
        super().close()

    def truncate_wal(self) -> bool:
        """Copy the whole WAL and empty its file. False if others are in the way just now."""
        wait = f"PRAGMA busy_timeout = {TRUNCATE_WAIT_SECONDS * 1000:.0f}"
        with closing(self._connect()) as guard, closing(self._connect()) as reader:
            guard.execute(wait)
            if not take_write_lock(guard):
                return False
            deadline = time.monotonic() + TRUNCATE_WAIT_SECONDS
            while not self._copy_frames():
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.002)
            # TRUNCATE needs the write lock itself, so an open read takes over as the guard. One
            # that uses the WAL prevents a reset. One that does not, as here, where all has been
            # copied, prevents any more copying, and lets the file be emptied.
            reader.execute("BEGIN").execute("PRAGMA schema_version").fetchall()
            guard.rollback()
            ((is_blocked, _, _),) = guard.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            return not is_blocked

    def _checkpoint_if_due(self) -> None:
        """It waits for nobody: a writer that has the lock comes here after its own commit."""
        if self.total_changes == self._changes:
            return
        self._changes = self.total_changes
        with suppress(sqlite3.Error, OSError):  # the commit stands, and the next one tries again
            if self._is_wal_long() and take_write_lock(self._guard):
                try:
                    self._copy_frames()
                finally:
                    self._guard.rollback()

    def _copy_frames(self) -> bool:
        """Only under a guard's write lock. False if a reader or a checkpoint held some back."""
        is_blocked, frames, copied = super().execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return not is_blocked and frames == copied

    def _is_wal_long(self) -> bool:
        """The file is reused, so its size says nothing. A frame in use has the header's salt."""
        header = os.pread(self._wal, _WAL_HEADER_BYTES, 0)
        frame_bytes = _FRAME_HEADER_BYTES + int.from_bytes(header[_PAGE_SIZE])
        offset = _WAL_HEADER_BYTES + (CHECKPOINT_FRAMES - 1) * frame_bytes
        frame = os.pread(self._wal, _FRAME_HEADER_BYTES, offset)
        return bool(frame) and frame[_FRAME_SALT] == header[_WAL_SALT]

    @cached_property
    def _path(self) -> str:
        """With links resolved, as SQLite has them when it names the WAL."""
        return str(super().execute("PRAGMA database_list").fetchone()[2])

    @cached_property
    def _wal(self) -> int:
        """Closing a file drops the process's locks on it, but SQLite takes none on this one."""
        descriptor = os.open(f"{self._path}-wal", os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    @cached_property
    def _guard(self) -> sqlite3.Connection:
        return self._connect()

    def _connect(self) -> sqlite3.Connection:
        """One that never commits, and so never checkpoints by itself."""
        return sqlite3.connect(self._path, timeout=0, isolation_level=None, check_same_thread=False)


def take_write_lock(guard: sqlite3.Connection) -> bool:
    try:
        guard.execute("BEGIN IMMEDIATE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            return False
        raise
    return True
