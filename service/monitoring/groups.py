"""The groups of monitored columns: fixed at training, by hand or from the column's values."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from whytree.core.arrays import Floats, Ints
from whytree.core.data.encoding import encode_column
from whytree.core.data.features import Feature, quoted, text_of
from whytree.core.data.sources import open_column
from whytree.core.data.type_inference import infer_feature
from whytree.core.errors import DataError, ParameterError, invalid_parameter
from whytree.core.report.summary import Grouping, Monitored
from whytree.service.monitoring.binning import Binner, choose_bins
from whytree.service.registry.baselines import Histogram
from whytree.service.schemas.training import GivenGroups

GROUP_RANGES, GROUP_CATEGORIES = 4, 50
MOST_NUMBERS_AS_GROUPS = 10
SMALLEST_NAMED_GROUP = 5  # a rarer value could name a person, and a baseline is kept for good


def group_histogram(values: pl.Series, given: GivenGroups | None) -> Histogram:
    """Groups are compared with each other and not with training, so it needs no counts."""
    given = given or GivenGroups()
    are_few = values.n_unique() <= MOST_NUMBERS_AS_GROUPS and not given.cuts
    column = open_column(values)
    are_codes = bool(given.values) or (values.dtype.is_numeric() and are_few)
    feature = infer_feature(values.name, column, are_codes)
    codes = encode_column(feature, column)
    if given.cuts:
        histogram = _by_cuts(feature, given.cuts)
    elif given.values:
        histogram = _by_values(feature, codes, given)
    else:
        limits = GROUP_RANGES, GROUP_CATEGORIES, SMALLEST_NAMED_GROUP
        histogram = choose_bins(feature, codes, *limits)
    if given.reference is not None:
        labels = [each.label for each in Binner(histogram).bins if each.kind == "values"]
        if (reference := text_of(given.reference)) not in labels:
            raise _refusal(feature, f"the reference {quoted(reference)} is not one of {labels}")
        histogram.reference = labels.index(reference)
    return histogram


def monitored_rows(
    histograms: Sequence[Histogram], training: pl.DataFrame, validation: pl.DataFrame | None
) -> list[Monitored]:
    found = []
    for histogram in histograms:
        name, (labels, kinds) = histogram.name, zip(*Binner(histogram).bins, strict=True)
        grouping = Grouping(column=name, labels=labels, kinds=kinds, reference=histogram.reference)
        later = None if validation is None else validation.get_column(name, default=None)
        in_validation = None if later is None else _groups_of(histogram, later)
        found.append(Monitored(grouping, _groups_of(histogram, training[name]), in_validation))
    return found


def _groups_of(histogram: Histogram, values: pl.Series) -> Ints:
    """As monitoring would place the same values."""
    distinct = values.unique()
    places = Binner(histogram).place([{histogram.name: value} for value in distinct])
    found = values.to_frame("value").join(
        pl.DataFrame({"value": distinct, "place": places}),
        on="value",
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    return found["place"].to_numpy()


def _by_cuts(feature: Feature, cuts: Sequence[float | str]) -> Histogram:
    """Each cut starts a group, whereas an edge ends a bin."""
    if not feature.is_ordered:
        raise _refusal(feature, "cuts need numbers or dates. Give values")
    try:
        codes = [feature.encode(feature.clean(cut)) for cut in cuts]
    except DataError as error:
        raise _refusal(feature, str(error).rstrip(".")) from None
    if any(map(math.isnan, codes)) or any(a >= b for a, b in pairwise(codes)):
        raise _refusal(feature, "each cut must be a value above the one before")
    names = [text_of(feature.decode(code)) for code in codes]
    under, over = ("before", "later") if feature.kind == "date" else ("under", "over")
    between = [f"{low} to {under} {high}" for low, high in pairwise(names)]
    return Histogram(
        name=feature.name,
        kind=feature.kind,
        has_time=feature.has_time,
        edges=[math.nextafter(code, -math.inf) for code in codes],
        labels=[f"{under} {names[0]}", *between, f"{names[-1]} and {over}"],
    )


def _by_values(feature: Feature, codes: Floats, given: GivenGroups) -> Histogram:
    histogram = Histogram(name=feature.name, kind=feature.kind)
    for label, values in (given.values or {}).items():
        members = list(dict.fromkeys(v for v in map(feature.clean, values) if v is not None))
        if twice := [value for value in members if value in histogram.categories]:
            raise _refusal(feature, f"{quoted(twice[0])} is in two groups")
        known = [feature.codes[value] for value in members if value in feature.codes]
        if np.isin(codes, known).sum() < SMALLEST_NAMED_GROUP:
            rows = f"fewer than {SMALLEST_NAMED_GROUP} rows"
            raise _refusal(feature, f"the group {quoted(label)} has {rows}. Check its values")
        histogram.categories += members
        histogram.members += [len(histogram.labels)] * len(members)
        histogram.labels.append(label)
    return histogram


def _refusal(feature: Feature, cause: str) -> ParameterError:
    message = f"monitor_groups of {quoted(feature.name)}: {cause}."
    return invalid_parameter(message, "monitor_groups")
