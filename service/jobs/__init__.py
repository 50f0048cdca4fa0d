"""Work that runs off the request path. The `jobs` table is the queue, and a job's only state.

No workflow engine stands behind it. A job's status must change in the same commit as its effects
and its event on the log, and an engine commits its own state apart. Its table would only be a
second copy to keep in step, and it would still need our leases to notice a dead worker.
"""
