"""The kinds of predictor, and what each can do. Callers ask `model.can`, never for the kind."""

from typing import NamedTuple


class Capabilities(NamedTuple):
    paths: bool = False
    """An answer has one `path` and one `leaf`, which are nodes of `model.tree`."""
    regions: bool = False
    """Each leaf is a rule over the features, so counterfactuals are exact."""
    pruning: bool = False
    """It has subtrees, and candidate splits at the nodes of `model.grown`."""
    exports: bool = False
    contributions: bool = False
    """An answer has each feature's contribution to its score."""
    blends: bool = False
    """An answer may mix several leaves, as C4.5's does for a missing value."""
    schema_fallbacks: bool = False
    """Only a value that the schema never saw is a fallback, not one that a node never saw."""


class Kind(NamedTuple):
    package: str
    """Its folder in `core/predict/`."""
    can: Capabilities


_ENSEMBLE = Kind("ensemble", Capabilities(contributions=True, schema_fallbacks=True))
KINDS = {
    "tree": Kind("tree", Capabilities(paths=True, regions=True, pruning=True, exports=True)),
    "forest": _ENSEMBLE,
    "boosting": _ENSEMBLE,
}


def kind_of(algorithm: str) -> str:
    """The kind that an algorithm learns: its namesake, or else a single tree."""
    return algorithm if algorithm in KINDS else "tree"
