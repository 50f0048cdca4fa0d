"""The Hoeffding tree beside River's, each with its defaults."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from river.datasets import synth
from river.tree import HoeffdingTreeClassifier

from benchmarks import tables
from benchmarks.measure import at_least, best_time, heading, line
from whytree import HoeffdingClassifier, WhytreeWarning

BATCH = 500
SEED = 42


def drifting(before: Any, after: Any, rows: int) -> Any:
    return synth.ConceptDriftStream(before, after, rows // 2, width=rows // 100, seed=SEED)


STREAMS: dict[str, Callable[[int], Any]] = {
    "SEA": lambda rows: synth.SEA(seed=SEED),
    "SEA, 10% noise": lambda rows: synth.SEA(noise=0.1, seed=SEED),
    "Agrawal, function 0": lambda rows: synth.Agrawal(0, seed=SEED),
    "Agrawal, function 4": lambda rows: synth.Agrawal(4, seed=SEED, perturbation=0.05),
    "Agrawal, function 6": lambda rows: synth.Agrawal(6, seed=SEED, perturbation=0.05),
    "Hyperplane": lambda rows: synth.Hyperplane(seed=SEED),
    "RandomRBF": lambda rows: synth.RandomRBF(SEED, SEED),
    "LED, 10% noise": lambda rows: synth.LED(SEED, 0.1, irrelevant_features=True),
    "RandomTree": lambda rows: synth.RandomTree(SEED, SEED),
    "Waveform": lambda rows: synth.Waveform(SEED),
    "Sine": lambda rows: synth.Sine(seed=SEED),
    "STAGGER": lambda rows: synth.STAGGER(seed=SEED),
    "SEA, drifting": lambda rows: drifting(synth.SEA(2, seed=SEED), synth.SEA(3, seed=1), rows),
    "Agrawal, drifting": lambda rows: drifting(synth.Agrawal(0, SEED), synth.Agrawal(4, 1), rows),
}


def run(quick: bool) -> None:
    accuracy(20_000 if quick else 100_000)
    speed(200_000 if quick else 1_000_000)


def accuracy(rows: int) -> None:
    """Both answer each batch before they learn it."""
    heading(f"Accuracy on streams of {rows:,} rows")
    for name, make in STREAMS.items():
        examples = list(make(rows).take(rows))
        ours, theirs = our_accuracy(examples), rivers_accuracy(examples)
        target = "within 1" + ("" if ours >= theirs - 1 else " MISSED")
        line(name, f"{ours:.1f}%", f"River {theirs:.1f}%", f"{ours - theirs:+.1f} points", target)


def our_accuracy(examples: list[Any]) -> float:
    X = np.array([list(row.values()) for row, _ in examples], float)
    y = np.array([label for _, label in examples])
    tree, right = HoeffdingClassifier().fit(X[:BATCH], y[:BATCH]), 0
    with warnings.catch_warnings(action="ignore", category=WhytreeWarning):
        for start in range(BATCH, len(y), BATCH):
            batch = slice(start, start + BATCH)
            right += np.sum(tree.predict(X[batch]) == y[batch])
            tree.partial_fit(X[batch], y[batch])
    return 100 * right / (len(y) - BATCH)


def rivers_accuracy(examples: list[Any]) -> float:
    tree, right = HoeffdingTreeClassifier(), 0
    for start in range(0, len(examples), BATCH):
        batch = examples[start : start + BATCH]
        right += sum(tree.predict_one(row) == label for row, label in batch) if start else 0
        for row, label in batch:
            tree.learn_one(row, label)
    return 100 * right / (len(examples) - BATCH)


def speed(rows: int) -> None:
    """River is given its rows as ready-made dicts."""
    heading("Learning from a stream")
    X, y = tables.numeric(rows)
    examples = list(zip((dict(enumerate(row.tolist())) for row in X), y.tolist(), strict=True))

    def ours(size: int) -> None:
        tree = HoeffdingClassifier()
        for start in range(0, rows, size):
            tree.partial_fit(X[start : start + size], y[start : start + size])

    def rivers() -> None:
        tree = HoeffdingTreeClassifier()
        for row, label in examples:
            tree.learn_one(row, label)

    HoeffdingClassifier().fit(X[:1000], y[:1000])
    theirs = rows / best_time(rivers)
    for size, target in ((10_000, 2), (1000, None)):
        rate = rows / best_time(partial(ours, size))
        work = f"{rows:,} x 20, in batches of {size:,}"
        at_least(work, f"{rate:,.0f} rows/s", f"River {theirs:,.0f} rows/s", rate / theirs, target)
