"""An install that its user cannot write to, with no home folder, as in a locked-down container."""

import os
import shutil
import subprocess
from pathlib import Path

import whytree
from tests.support import processes
from tests.support.tables import fitted, loans

# Without its capabilities, root too is held to the modes of files.
UNPRIVILEGED = ("setpriv", "--bounding-set=-all", "--inh-caps=-all") if os.geteuid() == 0 else ()


def test_a_worker_trains_on_the_kernels_that_are_there(sqlite, tmp_path, monkeypatch):
    fitted(loans())  # so that the copy has them compiled
    shutil.copytree(Path(whytree.__file__).parent, tmp_path / "whytree")
    subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
    before = set(tmp_path.rglob("*"))
    for name in ("PYTHONPATH", "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(processes, "WHYTREE", (*UNPRIVILEGED, *processes.WHYTREE))
    with sqlite.database() as settings, processes.Server(settings) as server:
        job = server.api.train("loans", rows=loans(60).to_dicts(), target="outcome")
    assert job["version"] == 1
    assert set(tmp_path.rglob("*")) == before
