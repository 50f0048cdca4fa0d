"""The kinds of predictor, and what each can do. Callers ask `model.can`, never for the kind."""

from typing import NamedTuple


class Capabilities(NamedTuple):
    paths: bool = False
    """An answer has one `path` and one `leaf`, which are nodes of `model.tree`."""
    regions: bool = False
    """Each leaf is a rule over the features, and a row lies in just one."""
    counterfactuals: bool = False
    pruning: bool = False
    """It has a pruning path of smaller models."""
    exports: bool = False
    contributions: bool = False
    """An answer has each feature's contribution to its score."""
    points: bool = False
    """An answer has `points`: an item from each tree of `model.scorecard`, and their total."""
    blends: bool = False
    """An answer may mix several leaves, as C4.5's does for a missing value."""
    schema_fallbacks: bool = False
    """Only a value that the schema never saw is a fallback, not one that a node never saw."""


class PredictorKind(NamedTuple):
    """Its code is named and not imported, so that a process loads numba only when it needs to."""

    predictor: str
    """A `Predictor` class, which takes the model."""
    score_table: str
    """A function `(model, table, rows, pool, screen) -> TableScores`.

    A `screen` comes only with all of a table's rows, and the function must run it over them.
    """
    can: Capabilities
    search: str | None = None
    """With `can.counterfactuals`: `(model, moves, budget, wanted)` yields each `Reach` in order."""


_TREE = PredictorKind(
    "whytree.core.predict.tree.predictor:TreePredictor",
    "whytree.core.predict.tree.table:score_table",
    Capabilities(paths=True, regions=True, counterfactuals=True, pruning=True, exports=True),
    "whytree.core.explain.tree_search:search",
)
_ENSEMBLE = PredictorKind(
    "whytree.core.predict.ensembles.predictor:EnsemblePredictor",
    "whytree.core.predict.ensembles.predictor:score_table",
    Capabilities(contributions=True, schema_fallbacks=True),
)
_SCORECARD = PredictorKind(
    "whytree.core.predict.scorecard.predictor:ScorecardPredictor",
    "whytree.core.predict.scorecard.table:score_table",
    Capabilities(points=True, counterfactuals=True, pruning=True, exports=True),
    "whytree.core.explain.card_search:search",
)
KINDS = {"tree": _TREE, "scorecard": _SCORECARD, "forest": _ENSEMBLE, "boosting": _ENSEMBLE}


def kind_of(algorithm: str) -> str:
    """The kind that an algorithm learns: its namesake, or else a single tree."""
    return algorithm if algorithm in KINDS else "tree"
