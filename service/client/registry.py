"""Models, versions and aliases."""

from collections.abc import Iterator, Mapping
from typing import Any

from whytree.core.model.policy import Policy
from whytree.core.report.decision_types import Cutoffs
from whytree.service.client.connection import Connection, Ref, given, route
from whytree.service.client.model_files import model_file_of
from whytree.service.schemas.registry import (
    AliasMove,
    AliasSet,
    Comparison,
    PathEntry,
    PruningPath,
    RegisteredModel,
    Version,
)
from whytree.service.schemas.trees import NodeDocument, TreeDocument

LIVE = "live"


def _version_route(model: str, version: Ref, *rest: object) -> str:
    return route("models", model, "versions", version, *rest)


class RegistryCalls(Connection):
    def models(self) -> Iterator[RegisteredModel]:
        return self._pages(RegisteredModel, route("models"))

    def model(self, model: str) -> RegisteredModel:
        return self._call(RegisteredModel, "GET", route("models", model))

    def versions(self, model: str) -> Iterator[Version]:
        """Oldest first."""
        return self._pages(Version, route("models", model, "versions"))

    def version(self, model: str, version: Ref = LIVE) -> Version:
        return self._call(Version, "GET", _version_route(model, version))

    def delete_version(self, model: str, version: int) -> None:
        self.request("DELETE", _version_route(model, version))

    def tree(self, model: str, version: Ref = LIVE, **subtree: float) -> TreeDocument:
        """With `alpha`, `leaves` or `splits`, a preview of that subtree."""
        return self._call(
            TreeDocument, "GET", _version_route(model, version, "tree"), params=subtree
        )

    def node(self, model: str, node: int, version: Ref = LIVE) -> NodeDocument:
        return self._call(NodeDocument, "GET", _version_route(model, version, "nodes", node))

    def export(self, model: str, format: str = "text", version: Ref = LIVE, **options: Any) -> str:
        """The tree as text, rules, json, dot, svg, sql, python or pmml."""
        params = {"format": format, **options}
        return self.request("GET", _version_route(model, version, "export"), params=params).text

    def pruning_path(self, model: str, version: Ref = LIVE) -> list[PathEntry]:
        return self._call(
            PruningPath, "GET", _version_route(model, version, "pruning-path")
        ).entries

    def cutoffs(self, model: str, version: Ref = LIVE, **targets: float | str | None) -> Cutoffs:
        """The cut-off table. With `approval_rate` or `adverse_rate`, also a policy for it."""
        path = _version_route(model, version, "cutoffs")
        return self._call(Cutoffs, "GET", path, params=given(**targets))

    def dossier(self, model: str, version: Ref = LIVE) -> str:
        """One self-contained HTML file about the version, for a validator."""
        return self.request("GET", _version_route(model, version, "dossier")).text

    def prune(
        self,
        model: str,
        version: Ref = LIVE,
        *,
        alpha: float | None = None,
        leaves: int | None = None,
        splits: int | None = None,
    ) -> Version:
        """A new version with a subtree. It is not promoted."""
        subtree = given(alpha=alpha, leaves=leaves, splits=splits)
        return self._call(Version, "POST", _version_route(model, version, "prune"), subtree)

    def with_policy(
        self, model: str, policy: Policy | Mapping[str, Any] | None, version: Ref = LIVE
    ) -> Version:
        """A new version with another policy. It is not promoted."""
        return self._call(
            Version, "POST", _version_route(model, version, "policy"), {"policy": policy}
        )

    def compare(self, model: str, candidate: Ref, base: Ref = LIVE) -> Comparison:
        params = {"base": base, "candidate": candidate}
        return self._call(Comparison, "GET", route("models", model, "compare"), params=params)

    def promote(self, model: str, version: Ref, alias: str = LIVE, **options: Any) -> AliasSet:
        """Point an alias at a version.

        It takes `last_change`, `expected`, `reason` and `accept_new_inputs`.
        """
        change = {"version": version, **options}
        return self._call(AliasSet, "PUT", route("models", model, "aliases", alias), change)

    def rollback(self, model: str, **options: Any) -> AliasMove:
        """Undo the last promotion, and end any rollout. The options are those of `promote`."""
        return self._call(AliasMove, "POST", route("models", model, "rollback"), options)

    def remove_alias(self, model: str, alias: str, last_change: int | None = None) -> None:
        path = route("models", model, "aliases", alias)
        self.request("DELETE", path, params={"last_change": last_change})

    def alias_history(self, model: str, alias: str = LIVE) -> Iterator[AliasMove]:
        """Newest first."""
        return self._pages(AliasMove, route("models", model, "aliases", alias, "history"))

    def suspend(
        self, model: str, reason: str | None = None, last_change: int | None = None
    ) -> RegisteredModel:
        request = given(reason=reason, last_change=last_change)
        return self._call(RegisteredModel, "POST", route("models", model, "suspend"), request)

    def resume(
        self, model: str, reason: str | None = None, last_change: int | None = None
    ) -> RegisteredModel:
        request = given(reason=reason, last_change=last_change)
        return self._call(RegisteredModel, "POST", route("models", model, "resume"), request)

    def publish(
        self, model: str, estimator: Any, source: str | None = None, **options: Any
    ) -> Version:
        """Make a version of a fitted model or of its file. Only a first version goes live.

        Another library's is converted here by `import_model`, which takes the `options`.
        `source` says where it came from, and stays on the log.
        """
        content = model_file_of(estimator, options)
        path, params = route("models", model, "versions"), {"source": source}
        return self._call(Version, "POST", path, content=content, params=params, repeatable=True)

    def model_file(self, model: str, version: Ref = LIVE) -> bytes:
        """The version as it is stored, which `whytree.load` opens."""
        return self.request("GET", _version_route(model, version, "file")).content

    def download(self, model: str, version: Ref = LIVE) -> Any:
        """The version as a fitted estimator. What it answers is not on the log."""
        from whytree.core.estimators.loading import from_model
        from whytree.core.model import artifact

        return from_model(artifact.loads(self.model_file(model, version)))
