"""Public tables and other tools' trees, which are kept outside the project."""

import os
from pathlib import Path

import pytest


def reference_path(name):
    """A file under WHYTREE_REFERENCE_DIR. Without that folder, the test is skipped."""
    if not (folder := os.environ.get("WHYTREE_REFERENCE_DIR")):
        pytest.skip("The reference files are not at hand: set WHYTREE_REFERENCE_DIR")
    return Path(folder, name)
