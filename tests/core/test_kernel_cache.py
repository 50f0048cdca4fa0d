"""Which folders compiled kernels are loaded from."""

import os
import runpy
import tempfile

import pytest
from numba import config

SOURCE = """
from whytree.core.kernels.compiling import kernel

@kernel
def double(x):
    return 2 * x
"""


@pytest.fixture
def is_loaded(tmp_path_factory, monkeypatch):
    """Says whether a kernel came from disk. It has no folder but NUMBA_CACHE_DIR."""
    folder = tmp_path_factory.mktemp("package")
    (folder / "doubling.py").write_text(SOURCE)
    (folder / "__pycache__").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "doubling.py"))

    def run(cache_dir):
        monkeypatch.setattr(config, "CACHE_DIR", str(cache_dir))
        double = runpy.run_path(str(folder / "doubling.py"), run_name="__main__")["double"]
        assert double(21) == 42
        return bool(double.stats.cache_hits)

    return run


def test_a_kernel_runs_with_nowhere_to_keep_it(is_loaded):
    assert [is_loaded(""), is_loaded("")] == [False, False]


@pytest.mark.parametrize(
    ("mode", "is_trusted"), [(0o755, True), (0o1777, True), (0o777, False), (0o775, False)]
)
def test_a_cache_is_loaded_only_if_no_other_user_could_replace_it(is_loaded, mode, is_trusted):
    with tempfile.TemporaryDirectory() as folder:
        assert not is_loaded(folder)
        os.chmod(folder, mode)
        assert is_loaded(folder) == is_trusted
