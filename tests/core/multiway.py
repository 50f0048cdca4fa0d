"""Shared by the tests of ID3 and C4.5."""

import polars as pl

from whytree.core.learn.learner import learn
from whytree.core.learn.multiway.candidates import multiway_candidates
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.thread_pool import ThreadPool


def days(text, columns=("outlook", "temperature", "humidity", "windy", "play")):
    rows = [[int(cell) if cell.isdigit() else cell for cell in day.split()] for day in text]
    return pl.DataFrame(rows, schema=list(columns), orient="row")


WEATHER = days(
    [
        "sunny hot high calm no",
        "sunny hot high windy no",
        "overcast hot high calm yes",
        "rainy mild high calm yes",
        "rainy cool normal calm yes",
        "rainy cool normal windy no",
        "overcast cool normal windy yes",
        "sunny mild high calm no",
        "sunny cool normal calm yes",
        "rainy mild normal calm yes",
        "sunny mild normal windy yes",
        "overcast mild high windy yes",
        "overcast hot normal calm yes",
        "rainy mild high windy no",
    ]
)
"""Quinlan (1986), table 1."""


def prepare(frame, target=None, weight=None, **given):
    params = Parameters(**given)
    target = target or frame.columns[-1]
    return TrainingSet.from_frame(frame, target, params, "classification", (), weight), params


def fit(frame, target=None, weight=None, **given):
    """The target is the last column, unless it is named."""
    return learn(*prepare(frame, target, weight, **given))


def candidates(frame, nodes, **given):
    """The model, and for each of these nodes its candidates by feature."""
    training, params = prepare(frame, **given)
    model = learn(training, params)
    found = multiway_candidates(model, training, nodes or range(len(model.grown)), ThreadPool())
    return model, {node: {one.feature: one for one in found[node]} for node in found}
