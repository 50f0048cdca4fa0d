"""No page contradicts itself or another page, or leaves something out without saying so."""

import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from tests.core.handmade import Split, chain, handmade, number
from tests.service.console.browsing import Page
from tests.service.console.chromium import enter_key
from tests.service.decisions.loans import APPROVED, REFUSED, Desk
from tests.support.api import body_of
from tests.support.credit import FRAME, POLICY, ROWS, credit_model
from whytree import TreeClassifier, TreeRegressor
from whytree.service.console import charts, drawing
from whytree.service.console.pages import monitoring, versions
from whytree.service.console.rendering import grouped
from whytree.service.monitoring.binning import choose_bins


def page_of(visitor, desk, ending=""):
    return visitor.open(f"/console/models/{desk.name}{ending}")


@pytest.mark.parametrize(
    "params",
    [{"cv": 2}, {"pruning": "none", "max_depth": 4}, {"algorithm": "c4.5", "pruning": "none"}],
)
def test_the_chosen_split_has_the_highest_score(params):
    X = FRAME.drop("class").with_columns(branch=(pl.col("credit_amount") % 20).cast(pl.String))
    tree = TreeClassifier(**params).fit(X, FRAME["class"])
    outgained = 0
    for node in tree.model_.tree.child_count.nonzero()[0][:40].tolist():
        found = tree.candidates(node)
        (chosen,) = (each for each in found if each.chosen)
        best = max(each.score for each in found if each.score is not None)
        assert chosen.score == pytest.approx(best, abs=1e-6)
        assert "branch" in [each.feature for each in found] or "algorithm" in params
        outgained += chosen.gain < max(each.gain for each in found) - 1e-9
    assert bool(outgained) == ("max_depth" not in params)


def test_a_node_shows_the_scores_and_the_probability_that_decided(api, visitor):
    api.train("scored", dataset_id=api.upload(FRAME), target="class", policy=POLICY)
    for node in (0, 3, 4):
        document = body_of(api.get(f"/v1/models/scored/versions/1/nodes/{node}"))
        text = visitor.open(f"/console/models/scored?node={node}").text
        (chosen,) = (each for each in document["candidates"] if each["chosen"])
        assert f"gain by chance. {chosen['feature']} Chosen {chosen['score']:.3g}" in text
        assert f"Estimated probability of bad {document['probabilities']['bad']:.3g}" in text
    assert "leans on the larger groups above it" in text


def test_a_regression_s_rules_show_the_estimate_that_the_bands_cut(api, visitor):
    bands = [{"up_to": 3000, "decision": "small"}, {"decision": "large"}]
    tree = TreeRegressor(max_leaf_nodes=2, shrinkage=500.0, policy={"bands": bands})
    model = tree.fit(FRAME.select("duration"), FRAME["credit_amount"]).model_
    text = page_of(visitor, Desk(api, model), "/rules").text
    assert f"large estimate {model.decide({'duration': 70}).prediction:.6g}" in text
    assert "can differ from the training rows' own mean" in text


def test_regions_mark_fallbacks_and_keep_the_held_values(api, visitor):
    desk = Desk(api, credit_model(max_leaf_nodes=8))
    page = page_of(visitor, desk, "/regions?f0=unheard+of")
    assert "review (fallback)" in page.text
    fields = page.forms[-1][1]
    assert (fields["f0"], "x" in fields) == ("unheard of", True)
    assert "(fallback)" not in page_of(visitor, desk, "/regions").text


def test_a_missing_value_stops_the_regions_of_c45_only_where_it_is_asked_about(api, visitor):
    root = Split("x", 1, [Split("z", 1, [(3, 1), (1, 3)]), Split("y", 1, [(2, 0), (0, 2)])])
    desk = Desk(api, handmade([number(name) for name in ("x", "y", "z", "w")], root, blends=True))
    assert "Where Answer" in page_of(visitor, desk, "/regions?x=0&y=1&f3=").text
    stopped = page_of(visitor, desk, "/regions?x=0&y=1&f2=")
    assert "where 'z' is missing" in stopped.text
    assert "f2" in stopped.forms[-1][1]


def test_health_and_monitoring_cover_the_same_days(visitor, desk, monkeypatch):
    desk.decide(APPROVED)
    for _ in range(3):
        desk.post(REFUSED)
    assert "75% of rows refused" in page_of(visitor, desk, "/health").text
    today = monitoring.now()
    monkeypatch.setattr(monitoring, "now", lambda: today + timedelta(days=45))
    assert "0 decisions in 30 days" in page_of(visitor, desk, "/health").text
    assert "Decisions 0" in page_of(visitor, desk, "/monitoring").text
    page = page_of(visitor, desk, "/monitoring?since=")
    assert "Decisions 1" in page.text
    assert sum(given["class"] == "bar" for given in page.having("class")) == 46


def test_a_comparison_names_classes_columns_and_leaks(api, visitor):
    frame = FRAME.select("duration", "housing", "class").head(200)
    first = {"monitor": ["housing"], "policy": {"adverse_class": "bad"}, "target": "class"}
    api.train("compared", dataset_id=api.upload(frame), **first)
    leaky = api.upload(frame.drop("housing").with_columns(paid=pl.col("class") == "good"))
    api.train("compared", dataset_id=leaky, target="class", policy={"adverse_class": "good"})
    changes = body_of(api.get("/v1/models/compared/compare?candidate=2"))["changes"]
    assert changes["monitor"] == {"base": ["housing"], "candidate": None}
    text = visitor.open("/console/models/compared/compare?version=2").text
    assert re.search(r"Recall [\d.]+ of bad [\d.]+ of good", text)
    assert "all but gives away" in text
    assert changes["dataset_hash"]["base"] not in text


def test_a_score_among_three_classes_is_not_called_log_odds(api, visitor):
    request = {"target": "housing", "params": {"algorithm": "boosting", "n_estimators": 2}}
    api.train("three", dataset_id=api.upload(FRAME.select("age", "housing").head(200)), **request)
    row = {"age": ROWS[0]["age"]}
    decision = body_of(api.post("/v1/models/three/predict", json={"row": row}))
    text = visitor.open(f"/console/decisions/{decision['id']}").text
    assert text.count("raw score of") == 2
    assert "log odds" not in text


def test_the_history_has_every_change(api, visitor, desk, monkeypatch):
    monkeypatch.setattr(versions, "CHANGES_PER_PAGE", 2)
    for act in ("suspend", "resume") * 2:
        body_of(api.post(f"{desk.path}/{act}", json={"reason": "A drill"}))
    told, following = [], [f"/console/models/{desk.name}/versions"]
    while following:
        page = Page(visitor.get(following[0]))
        told += re.findall(r"Resumed|Suspended|Started", page.text)
        following = [a["href"] for a in page.having("href") if "before_record" in a["href"]]
    assert told == ["Resumed", "Suspended", "Resumed", "Suspended", "Started"]


def test_a_tree_that_is_too_large_to_draw_says_so(api, visitor, monkeypatch):
    monkeypatch.setattr(drawing, "MOST_LEAVES_DRAWN", 15)
    desk = Desk(api, chain(20))
    assert re.search(r"14 of its 2\d leaves are drawn", page_of(visitor, desk, "?whole=1").text)
    assert "are drawn" not in page_of(visitor, desk).text


@pytest.mark.parametrize(
    ("value", "text"),
    [(212345.6, "212,346"), (-1234.5678, "-1,235"), (1.234e-5, "0.0000123"), (0.0, "0")],
)
def test_a_figure_has_no_exponent(value, text):
    assert grouped(value) == text


def test_a_range_of_drift_ends_at_a_short_number_that_parts_the_same_rows():
    values = np.arange(1, 400) * 95 / 96
    edges = choose_bins(number("age"), values, 10, 10, 1).edges
    assert max(len(str(edge)) for edge in edges) <= 7
    assert np.searchsorted(values, edges, "right").tolist() == list(range(40, 400, 40))


def test_a_long_name_leaves_room_for_the_bars():
    chart = charts.bars("Shares", ["name_" * 40, "short"], {"Share": [0.7, 0.3]})
    widths = re.findall(r'width="([\d.-]+)"[^>]*class="rect reactive', chart)
    assert max(map(float, widths)) > 150


def test_a_printed_decision_is_named_in_a_header_that_each_page_repeats(desk, open_tab):
    tab = open_tab()
    tab.goto(f"/console/decisions/{desk.decide(reference='case-7')['id']}")
    enter_key(tab)
    header = tab.locator(".running", has_text="case-7")
    expect(header).to_be_hidden()
    tab.emulate_media(media="print")
    expect(header).to_have_css("display", "table-header-group")
