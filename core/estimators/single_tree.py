"""What an estimator offers when its model is one tree, however that was learned."""

from typing import Any, Self

import numpy as np

from whytree.core.arrays import Ints
from whytree.core.estimators.base import ModelEstimator
from whytree.core.export import export
from whytree.core.learn import pruning


class SingleTree(ModelEstimator):
    def apply(self, X: Any) -> Ints:
        """The node where each row's walk ends."""
        return np.asarray(self._score(X).nodes)

    def pruning_path(self) -> list[pruning.PathEntry]:
        """Every subtree that is best for some alpha, from the largest to the root alone."""
        return pruning.pruning_path(self._model)

    def prune(self, alpha: float | None = None, leaves: int | None = None) -> Self:
        """A new fitted estimator: the subtree at `alpha`, or with at most `leaves` leaves."""
        return self._with_model(pruning.prune(self._model, alpha, leaves))

    def export(self, format: str = "text", **options: Any) -> str:
        """The tree as text, rules, json, dot, svg, sql or python."""
        return export(self._model, format, **options)

    def get_n_leaves(self) -> int:
        return self._model.tree.leaves

    def get_depth(self) -> int:
        return self._model.tree.depth

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": repr(self), "image/svg+xml": self.export("svg")}
