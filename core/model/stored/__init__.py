"""The types of the model file. They are apart from the runtime classes, and never change.

A model's hash covers what they list, so a field added to a runtime class changes no hash. To
store something new, subclass these types as a new entry of `FORMATS`. A model is written in the
first format that holds all of it, so one that uses nothing new keeps its bytes and its hash.
"""

from whytree.core.model.stored.format1 import StoredEnsemble, StoredModel, StoredSingleTree
from whytree.core.model.stored.format2 import StoredEnsemble2, StoredScorecard, StoredSingleTree2

FORMATS: dict[int, dict[str, type[StoredModel]]] = {
    1: {"tree": StoredSingleTree, "forest": StoredEnsemble, "boosting": StoredEnsemble},
    2: {
        "tree": StoredSingleTree2,
        "scorecard": StoredScorecard,
        "forest": StoredEnsemble2,
        "boosting": StoredEnsemble2,
    },
}
