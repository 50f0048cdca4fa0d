"""A value means at serving what it meant in training, by every route and in every later table."""

import csv
import io
import random
import sqlite3
from datetime import date, datetime

import polars as pl
import pytest

from tests.service.cli.running import run_whytree
from tests.service.console.browsing import Visitor
from tests.service.reading.files import delimited
from tests.service.reading.spellings import SPELLINGS, spelled_table
from tests.support.api import body_of
from tests.support.databases import ADMIN_KEY
from whytree import ApiError, Client, DataError, JobError

FULLY_GROWN = {"pruning": "none", "min_samples_leaf": 1, "shrinkage": 0}
ROWS, TABLES = 60, 4


@pytest.fixture
def client(working_api):
    with Client(working_api.url, ADMIN_KEY) as client:
        yield client


def file_of(**columns):
    return delimited([columns, *zip(*columns.values(), strict=True)], delimiter=";").encode()


def or_refusal(answer, row):
    try:
        return answer(row)
    except ValueError as error:
        if "could be" not in str(error):
            raise
        return None


@pytest.mark.parametrize("seed", range(TABLES))
def test_raw_cells_get_the_answer_of_training_by_every_route(
    working_api, client, name, tmp_path, seed
):
    """The tree has a leaf for each row, so the right answer is the row's own target."""
    draw, names = random.Random(seed), list(SPELLINGS)[seed::TABLES]
    _, cells, options = spelled_table(draw, names, ROWS)
    targets = [at + 0.5 for at in draw.sample(range(ROWS), ROWS)]
    dataset = client.upload(file_of(**cells, y=targets), **options)
    client.train(name, dataset, target="y", params=FULLY_GROWN)
    rows = pl.DataFrame(cells).to_dicts()
    is_clear = [not any(SPELLINGS[n].is_ambiguous(cell) for n, cell in r.items()) for r in rows]
    expected = [y if clear else None for y, clear in zip(targets, is_clear, strict=True)]
    clear = pl.DataFrame(cells).filter(is_clear)
    clear_targets = pytest.approx([y for y in expected if y is not None])

    answers = client.predict_batch(name, rows)
    assert [getattr(answer, "prediction", None) for answer in answers] == pytest.approx(expected)
    decided = [answer for answer, clear in zip(answers, is_clear, strict=True) if clear]
    assert not any(answer.fallback for answer in decided)
    assert all(client.replay(answer.id).matches for answer in decided[:3])

    inputs = [
        {"name": c.name, "shape": [len(c)], "datatype": "BYTES", "data": c.to_list()} for c in clear
    ]
    request = {"inputs": inputs, "outputs": [{"name": "prediction"}]}
    (output,) = body_of(working_api.post(f"/v2/models/{name}/infer", json=request))["outputs"]
    assert output["data"] == clear_targets

    tree, exported = client.download(name), {}
    exec(client.export(name, "python"), exported)
    for answer in (lambda row: tree.decide(row).prediction, exported["predict"]):
        assert [or_refusal(answer, row) for row in rows] == pytest.approx(expected)
    assert tree.predict(clear).tolist() == tree.predict(clear.to_pandas()).tolist() == clear_targets

    (tmp_path / "in").write_bytes(file_of(**cells))
    run = run_whytree(working_api, "predict", name, tmp_path / "in")
    assert run.status == 0, run.err
    written = csv.DictReader(io.StringIO(run.out), delimiter=";")
    assert [float(r["prediction"].replace(",", ".")) for r in written] == pytest.approx(targets)

    with Visitor(working_api) as visitor:
        visitor.sign_in()
        for answer, row in zip(decided[:3], clear.rows(), strict=False):
            page = visitor.open(f"/console/models/{name}/try?decision={answer.id}")
            for typed in ({}, {f"f{at}": cell for at, cell in enumerate(row)}):
                visitor.submit(visitor.submit(page, "/try", **typed), "/decisions")
                assert next(client.decisions(model=name)).prediction == answer.prediction

    drift = client.monitoring(name).drift
    assert {bin.count for column in drift for bin in column.bins if bin.kind == "unseen"} == {0}


def loans(rows=40, never="-9", unit="%", firm="Acme Inc", other="Acme Inc."):
    """Those who were never late are good, like the latest of all."""
    late = [[never, "1", "2", "30"][at % 4] for at in range(rows)]
    return {
        "late": late,
        "rate": [f"{5 + at % 7}{unit}" for at in range(rows)],
        "firm": [other if at == 0 else [firm, "Bolt"][at // 4 % 2] for at in range(rows)],
        "age": ["-1" if at % 5 == 0 else f"{20 + at},5" for at in range(rows)],
        "y": ["paid." if at == 0 else "bad" if at % 4 in (1, 2) else "paid" for at in range(rows)],
    }


ROW = {"late": -9, "rate": "7%", "firm": "Acme Inc.", "age": "-1"}


@pytest.fixture
def version(client, name):
    dataset = client.upload(file_of(**loans()), missing_codes={"late": -9, "age": ["-1"]})
    return client.train(name, dataset, target="y", monitor=["age"], params=FULLY_GROWN)


def test_a_missing_code_gets_the_answer_of_null(working_api, client, name, version):
    for late in (-9, -9.0, "-9", None):
        assert client.predict(name, ROW | {"late": late}).prediction == "paid"
    assert client.predict(name, ROW | {"late": -1.0}).prediction == "bad"
    frame = pl.DataFrame([ROW, ROW | {"late": 1}])
    assert client.download(name).predict(frame).tolist() == ["paid", "bad"]
    query = f"SELECT {client.export(name, 'sql')} FROM (SELECT -9 AS late UNION ALL SELECT 1)"
    assert sqlite3.connect(":memory:").execute(query).fetchall() == [("paid",), ("bad",)]
    query = query.replace(client.export(name, "sql"), client.export(name, "sql", output="fallback"))
    assert sqlite3.connect(":memory:").execute(query).fetchall() == [(0,), (0,)]
    (late,) = (column for column in client.monitoring(name).drift if column.feature == "late")
    assert [bin.count for bin in late.bins if bin.kind == "missing"] == [4]


def test_the_spellings_are_described(working_api, client, name, version):
    accepts = {feature.name: feature.accepts for feature in version.features}
    assert accepts["late"].endswith("'-9' for missing")
    assert accepts["rate"] == "text such as 13,5% for the number 0.135"
    assert accepts["firm"] == "'Acme Inc.' for 'Acme Inc'"
    assert accepts["rate"] in run_whytree(working_api, "show", name).out
    with Visitor(working_api) as visitor:
        visitor.sign_in()
        assert accepts["rate"] in visitor.open(f"/console/models/{name}/try").text


def test_outcomes_and_monitored_columns_are_read_as_in_training(client, name, version):
    for age in ("-1", -1, "33,5"):
        decision = client.predict(name, ROW | {"age": age})
    assert client.record_outcome(decision.id, "paid.").value == "paid"
    (ages,) = client.monitoring(name).groups
    counts = {group.kind: group.decisions for group in ages.groups if group.decisions}
    assert counts == {"missing": 2, "values": 1}


def test_a_file_of_outcomes_is_read_by_the_targets_reading(client, name):
    client.train(name, file_of(x=range(20), y=[f"{at}.000,5 €" for at in range(1, 21)]), target="y")
    decision = client.predict(name, {"x": 1}, reference="a")
    assert client.record_outcomes(name, b"reference;value\na;4.500\n").recorded == 1
    assert client.decision(decision.id).outcome.value == 4500


def test_later_tables_are_read_by_the_models_readings(client, name, version):
    """Next week's file is uploaded without options, and prefers the other spelling."""
    later = client.upload(file_of(**loans(60, firm="Acme Inc.", other="Acme Inc")))
    decision = client.predict(name, ROW)
    client.record_outcome(decision.id, "paid")
    added = [ROW | {"y": "paid."}]
    retrained = client.retrain(name, later, rows=added, include_outcomes=True)
    assert retrained.readings == version.readings
    assert list(client.dataset_rows(retrained.dataset_id))[-1]["rate"] == 0.07
    late, rate, firm = client.download(name, retrained.version).model_.schema.features
    assert (late.low, late.has_missing, rate.high) == (1, True, 0.11)
    assert (firm.categories, retrained.metrics.rows) == (("Acme Inc", "Bolt"), 62)
    assert client.changed_decisions(name, retrained.version, later).changed == 0
    assert client.retrain(name, validation_dataset_id=later.id).metrics.accuracy == 1


@pytest.mark.parametrize(("unit", "words"), [("", "percent sign"), (" €", "was in %")])
def test_a_later_table_in_another_unit_is_refused(client, name, version, unit, words):
    with pytest.raises(JobError, match=words):
        client.retrain(name, file_of(**loans(unit=unit)))


@pytest.mark.parametrize("algorithm", ["cart", "forest", "boosting"])
def test_a_target_that_gains_a_percent_sign_is_refused_unless_it_was_a_fraction(
    client, name, algorithm
):
    def table(spell):
        return client.upload(file_of(x=range(30), y=[spell(5.5 + at) for at in range(30)]))

    in_percent = table("{}%".format)
    client.train(name, table(str), target="y", params={"algorithm": algorithm})
    for role in ({"table": in_percent}, {"validation_dataset_id": in_percent.id}):
        with pytest.raises(JobError, match="'y' is not written as in training"):
            client.retrain(name, **role)
    client.train(f"{name}-fractions", table(lambda y: y / 100), target="y")
    assert client.retrain(f"{name}-fractions", in_percent).version == 2


def test_added_rows_in_another_unit_are_refused(client, name, version):
    with pytest.raises(ApiError, match="'rate' must be a number"):
        client.retrain(name, rows=[ROW | {"rate": "7 bp", "y": "bad"}])


def test_a_monitored_column_may_change_its_kind_and_keeps_no_rare_spelling(client, name, version):
    ages = ["Ann Lee.", "Ann Lee", "Ann Lee", *["young", "young", "old", "young."] * 10][:40]
    retrained = client.retrain(name, file_of(**loans() | {"age": ages}))
    assert retrained.readings["age"].spellings == (("young.", "young"),)


@pytest.mark.parametrize(
    ("text", "options", "status", "recorded"),
    [
        ("late;rate;firm\n4.500;7%;Bolt\n", [], 0, [(4500, 0.07)]),
        ("late,rate,firm\n4.500,7%,Bolt\n", [], 2, []),
        ("late;rate;firm\n4.500;7%;Bolt\n1.5;7%;Bolt\n", [], 0, [(4.5, 0.07), (1.5, 0.07)]),
        ("late,rate,firm\n1,7,Bolt\n", [], 1, []),
        ("late,rate,firm\n1,7 bp,Bolt\n", [], 1, []),
        ("late,rate,firm\n-9,0.07,Bolt\n", ["--formats", "rate:."], 0, [(None, 0.07)]),
        ("late,rate,firm\n-8,7%,Bolt\n", ["--missing-codes", "late:-8"], 0, [(None, 0.07)]),
    ],
)
def test_training_settles_only_what_a_file_to_decide_leaves_open(
    working_api, client, name, version, tmp_path, text, options, status, recorded
):
    (tmp_path / "in").write_text(text)
    run = run_whytree(working_api, "predict", name, tmp_path / "in", *options)
    assert run.status == status, run.err
    rows = [decision.row for decision in client.decisions(model=name, order="oldest")]
    assert [(row["late"], row["rate"]) for row in rows] == recorded


def test_a_version_that_would_read_callers_dates_otherwise_is_not_promoted(client, name):
    days = [date(2024, 1 + at % 12, 1 + at) for at in range(24)]
    for pattern in ("%d/%m/%Y", "%m/%d/%Y"):
        table = file_of(day=[day.strftime(pattern) for day in days], y=["a", "b"] * 12)
        client.train(name, table, target="y")
    client.predict(name, {"day": "01/02/2024"})
    with pytest.raises(ApiError, match="'day'"):
        client.promote(name, 2)


def test_a_column_with_zones_refuses_times_without_one(client, name):
    times = [f"2024-01-01T{hour:02}:30+02:00" for hour in range(24)]
    table = file_of(at=times, y=["early"] * 12 + ["late"] * 12)
    client.train(name, table, target="y", params=FULLY_GROWN)
    (change,) = client.explain(name, {"at": times[0]}).counterfactuals[0].changes
    assert client.predict(name, {"at": change.to}).prediction == "late"
    assert client.changed_decisions(name, 1, table).rows == 24
    naive = pl.DataFrame({"at": [datetime(2024, 1, 1, 11)]})
    with pytest.raises(DataError, match="no zone"):
        client.download(name).predict(naive)
    with pytest.raises(JobError, match="no zone"):
        client.changed_decisions(name, 1, naive)


def test_percent_signs_are_refused_where_training_wrote_the_same_numbers_bare(
    working_api, client, name, tmp_path
):
    client.train(name, file_of(**loans(unit="") | {"age": range(40)}), target="y")
    later = client.upload(signed := file_of(**loans()))
    with pytest.raises(JobError, match="without a percent sign"):
        client.retrain(name, later)
    with pytest.raises(JobError, match="without a percent sign"):
        client.changed_decisions(name, 1, later)
    with pytest.raises(ApiError, match="without a percent sign"):
        client.retrain(name, rows=[ROW | {"y": "bad"}])
    (tmp_path / "in").write_bytes(signed)
    assert (
        "without a percent sign" in run_whytree(working_api, "predict", name, tmp_path / "in").err
    )
    assert not list(client.decisions(model=name))


def test_percent_signs_are_taken_where_training_wrote_fractions(client, name):
    table = {"share": [at / 20 for at in range(24)], "y": ["a"] * 12 + ["b"] * 12}
    client.train(name, file_of(**table), target="y")
    later = client.upload(file_of(**table | {"share": [f"{5 * at}%" for at in range(24)]}))
    assert client.retrain(name, validation_dataset_id=later.id).metrics.accuracy == 1


def decided_from_file(api, name, path, **columns):
    path.write_bytes(file_of(**columns, note=["x"] * len(*columns.values())))
    run = run_whytree(api, "predict", name, path)
    return [row["prediction"] for row in csv.DictReader(io.StringIO(run.out), delimiter=";")]


HALVES = ["early"] * 12 + ["late"] * 12


def test_a_column_without_zones_refuses_an_offset(working_api, client, name, tmp_path):
    times = [f"2024-01-01T{hour:02}:30" for hour in range(24)]
    client.train(name, file_of(at=times, y=HALVES), target="y")
    asked = [f"{times[13]}+05:00", f"{times[13]}Z"]
    with pytest.raises(ApiError, match="had no zone"):
        client.predict(name, {"at": asked[0]})
    with pytest.raises(DataError, match="had no zone"):
        client.download(name).predict(pl.DataFrame({"at": asked}))
    zoned = pl.Series("at", [datetime(2024, 1, 1, 13)]).dt.replace_time_zone("Asia/Karachi")
    for frame in (zoned.to_frame(), zoned.to_frame().to_pandas()):
        with pytest.raises(DataError, match="had no zone"):
            client.download(name).predict(frame)
    assert decided_from_file(working_api, name, tmp_path / "in", at=asked) == ["", "late"]
    with pytest.raises(JobError, match="have a zone"):
        client.retrain(name, file_of(at=[f"{time}+05:00" for time in times], y=HALVES))


def test_a_file_gives_a_time_the_day_that_a_request_does(working_api, client, name, tmp_path):
    days = [date(2024, 1, day) for day in range(1, 25)]
    client.train(name, file_of(at=days, y=HALVES), target="y")
    asked, expected = ["2024-01-13T01:30+05:00", "2024-01-12T23:30-05:00"], ["late", "early"]
    assert [client.predict(name, {"at": time}).prediction for time in asked] == expected
    assert decided_from_file(working_api, name, tmp_path / "in", at=asked) == expected


def test_a_datasets_rows_keep_their_zone(client):
    dataset = client.upload(file_of(at=["2024-01-01T13:30+02:00"], y=["a"]))
    (row,) = client.dataset_rows(dataset.id)
    assert datetime.fromisoformat(row["at"]) == datetime.fromisoformat("2024-01-01T11:30Z")


def test_a_pattern_that_swaps_the_iso_form_works_by_every_route(
    working_api, client, name, tmp_path
):
    days = [f"2024-{1 + at % 12:02}-{2 + at // 12:02}" for at in range(24)]
    dataset = client.upload(file_of(at=days, y=HALVES), formats={"at": "%Y-%d-%m"})
    client.train(name, dataset, target="y")
    assert decided_from_file(working_api, name, tmp_path / "in", at=days) == HALVES
    with pytest.raises(ApiError, match="or as 2026-03-31T00:00"):
        client.predict(name, {"at": days[0]})
    row = {"at": "2024-02-01T00:00"}
    assert client.explain(name, row).counterfactuals[0].prediction == "late"
    with Visitor(working_api) as visitor:
        visitor.sign_in()
        page = visitor.open(f"/console/models/{name}/try?decision={client.predict(name, row).id}")
        visitor.submit(visitor.submit(page, "/try"), "/decisions")
    assert [found.prediction for found in client.decisions(model=name)][:2] == ["early"] * 2


def test_a_counterfactual_never_proposes_a_missing_code(client, name):
    table = file_of(x=[7, 8, 9, 10, 11] * 8, y=list("aabbb") * 8)
    client.train(name, client.upload(table, missing_codes={"x": 9}), target="y")
    (other,) = client.explain(name, {"x": 11}).counterfactuals
    assert (other.changes[0].to, other.prediction) == (8, "a")


def test_a_retrain_forgets_the_spellings_of_a_label_that_is_gone(client, name, version):
    retrained = client.retrain(name, file_of(**loans(firm="Cole", other="Cole")))
    assert "Acme" not in retrained.model_dump_json(include={"features"})


def test_the_bounds_are_described(working_api, client, name, version):
    (bound,) = client.download(name).model_.bounds
    described = [(f.name, f.range, f.bounds) for f in version.features if f.bounds]
    assert described == [("late", (1, 30), (bound.low, bound.high))]
    assert str(bound.high) in run_whytree(working_api, "show", name).out


def test_a_file_of_outcomes_may_not_add_percent_signs(client, name):
    client.train(name, file_of(x=range(20), y=[at + 5.5 for at in range(20)]), target="y")
    client.predict(name, {"x": 1}, reference="a")
    with pytest.raises(ApiError, match="without a percent sign"):
        client.record_outcomes(name, b"reference;value\na;6%\n")
