"""The holder of a key, and what the key allows."""

from dataclasses import dataclass
from datetime import datetime

from whytree.service.schemas.problem import Problem


@dataclass(frozen=True, slots=True)
class Caller:
    """`name` is the actor on the log. `models` is None for a key that covers every model."""

    name: str
    scopes: frozenset[str]
    models: frozenset[str] | None = None
    expires_at: datetime | None = None

    def has(self, scope: str) -> bool:
        return scope in self.scopes or "admin" in self.scopes

    def may_use(self, model: str) -> bool:
        return self.models is None or model in self.models

    def require(self, scope: str, model: str | None = None) -> None:
        if not self.has(scope):
            raise self.lacks(scope)
        if model is not None:
            self.require_model(model)

    def require_model(self, model: str) -> None:
        if not self.may_use(model):
            raise self._limited_to_models()

    def require_all_models(self) -> None:
        """For what spans every model, such as an export of the whole log."""
        if self.models is not None:
            raise self._limited_to_models()

    def lacks(self, *scopes: str) -> Problem:
        detail = (
            f"This needs a key with the scope {' or '.join(map(repr, scopes))}. "
            f"The key {self.name!r} has: {', '.join(sorted(self.scopes))}."
        )
        return Problem(403, "missing_scope", detail)

    def _limited_to_models(self) -> Problem:
        models = ", ".join(sorted(self.models or ()))
        detail = f"The key {self.name!r} is limited to these models: {models}. Use another key."
        return Problem(403, "model_not_allowed", detail)
