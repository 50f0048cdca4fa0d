from contextlib import closing

import pytest

from whytree.service.db import Database
from whytree.service.failures import DATABASE_FAILURES


def test_a_writer_does_not_wait_for_its_turn_for_ever(sqlite):
    with sqlite.database() as settings:
        impatient = settings.model_copy(update={"database_timeout_seconds": 0.01})
        with closing(Database(impatient)) as db:
            with db.turn, pytest.raises(DATABASE_FAILURES, match="locked"), db.write():
                pass
            with db.write() as conn:
                assert conn.exec_driver_sql("SELECT 1").scalar() == 1
