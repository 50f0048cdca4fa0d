"""Makes monitoring reports in a process of its own, at low priority.

    python -m whytree.service.monitoring.child NICENESS

It reads the settings and then one question after another from standard input, a line of JSON each,
and answers each with a line: a `report` or a `problem`. It ends when its input does.
"""

import gc
import os
import sys
import traceback

import orjson

CACHED_VERSIONS = 8
OBJECTS_PER_COLLECTION = 100_000  # more than a parsed page of records holds


def serve() -> None:
    # Imported once the priority is lowered, or starting would take the CPU from decisions.
    from whytree.service.db import Database
    from whytree.service.failures import as_problem
    from whytree.service.monitoring.report import Question, answer
    from whytree.service.registry.catalog import Catalog
    from whytree.service.settings import Settings

    settings = Settings(**orjson.loads(sys.stdin.buffer.readline()))
    db, catalog = Database(settings), Catalog(CACHED_VERSIONS)
    # A page's objects are freed when it has been counted. Collecting cycles before then finds
    # none, and would take as long as all the counting.
    gc.freeze()
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    for line in sys.stdin.buffer:
        try:
            report = answer(db, catalog, Question.model_validate_json(line))
            reply: object = {"report": report.model_dump(mode="json")}
        except Exception as error:
            problem = as_problem(error)
            reply = {"problem": [problem.status, problem.code, problem.detail]}
            if problem.status == 500:  # where it failed, but not its message, which may quote a row
                traceback.print_tb(error.__traceback__)
                print(type(error).__name__, file=sys.stderr)
        sys.stdout.buffer.write(orjson.dumps(reply, option=orjson.OPT_APPEND_NEWLINE))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    os.nice(int(sys.argv[1]))
    serve()
