"""The name of a run of `whytree predict`, from which its idempotency keys are made.

The server takes a mistyped name, or the right one from another caller, for a new run, and would
record every row again. So a name is a random part, a mark of the key, and check digits.
"""

from hashlib import sha256
from secrets import token_hex

import typer


class Run:
    def __init__(self, model: str, key: str, resumed: str | None) -> None:
        self.id = token_hex(6) if resumed is None else resumed.partition("-")[0]
        self.name = _sealed(f"{self.id}-{_mark(self.id, key)}", model)
        if resumed is None or resumed == self.name:
            return
        message = "it is not the name of a run of this model. Copy it again."
        if resumed == _sealed(resumed.rpartition("-")[0], model):
            message = (
                "that run had another key, and a key of another name would record every row again. "
                f"If this key has the same name, give {self.name}"
            )
        raise typer.BadParameter(message, param_hint="--resume")

    def key(self, start: int) -> str:
        """The idempotency key of the batch that begins at this row."""
        return f"{self.id}:{start}:0"


def _sealed(text: str, model: str) -> str:
    return f"{text}-{_mark(text, model)}"


def _mark(*parts: str) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:5]
