"""A scorecard's pruning path. Training stored an entry for each number of splits."""

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.model.scorecard import Scorecard


def card_alphas(card: Scorecard) -> Floats:
    """For each size, the least price of a split at which no larger card is better.

    They are the slopes of the convex hull of loss against splits. So a size that is never the best
    shares its alpha with a smaller one.
    """
    losses, sizes = np.array([entry.train_loss for entry in card.path]), np.arange(len(card.path))
    added = sizes - sizes[:, None]
    gains = np.where(added > 0, (losses[:, None] - losses) / np.maximum(added, 1), 0.0)
    return np.asarray(np.minimum.accumulate(gains.max(axis=1)))
