"""From whatever is published to our model file, which is all that a server takes."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whytree.core.errors import invalid_parameter
from whytree.core.importing.files import format_of


def model_file_of(fitted: Any, options: Mapping[str, Any]) -> bytes:
    """`options` are those of `import_model`. Our own file is sent without loading the library."""
    options = {name: value for name, value in options.items() if value is not None}
    content = Path(fitted).read_bytes() if isinstance(fitted, str | os.PathLike) else None
    is_ours = hasattr(fitted, "with_policy") if content is None else format_of(content) is None
    if not is_ours:
        from whytree.core.estimators.importing import import_model

        fitted, content = import_model(fitted, **options), None
    elif options:
        name = min(options)
        message = f"{name} is for another library's model. One of whytree's already has its own."
        raise invalid_parameter(message, name)
    if content is not None:
        return content
    with TemporaryDirectory() as folder:
        fitted.save(file := Path(folder) / "model.json")
        return file.read_bytes()
