"""Small made-up tables whose true rule is known."""

import numpy as np
import polars as pl

APPLICANT = {"debt": 0.9, "income": 20, "region": "north"}


def loans(rows=300, seed=0, cut=0.5, noise=0.05):
    """A loan is bad if its debt is above `cut`, but for a share `noise` of flipped outcomes."""
    random = np.random.default_rng(seed)
    debt = random.random(rows).round(4)
    is_bad = (debt > cut) ^ (random.random(rows) < noise)
    return pl.DataFrame(
        {
            "debt": debt,
            "income": random.integers(10, 100, rows),
            "region": random.choice(["north", "south", "east"], rows),
            "outcome": np.where(is_bad, "bad", "good"),
        }
    )


def fitted(frame, policy=None, **params):
    """A model of `outcome`, straight from the library."""
    from whytree.core.learn.learner import learn
    from whytree.core.learn.parameters import Parameters
    from whytree.core.learn.training_set import TrainingSet

    parameters = Parameters(**{"pruning": "none", "max_depth": 1, **params})
    return learn(TrainingSet.from_frame(frame, "outcome", parameters), parameters, policy)


def long_job(api):
    """A training request that would keep a worker busy for minutes."""
    params = {"cv": 100, "min_samples_leaf": 1, "max_leaf_nodes": 100_000}
    return {
        "dataset_id": api.upload(loans(100_000, noise=0.4)),
        "target": "outcome",
        "params": params,
    }
