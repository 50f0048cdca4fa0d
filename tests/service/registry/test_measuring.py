"""A model from another library is published, given a table, and then lacks nothing."""

import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.metrics import mean_absolute_error, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.service.console.browsing import Visitor
from tests.support.api import working_server
from tests.support.credit import FRAME, POLICY
from tests.support.databases import ADMIN_KEY
from whytree import ApiError, Client, ModelFileError, ParameterError, TreeClassifier

INPUTS = ["duration", "credit_amount", "age", "checking_status", "purpose"]
TABLE = FRAME.select(*INPUTS, "housing", "job", "class").to_pandas()
PAST, LATER = TABLE[:600], TABLE[600:]
TYPED = TABLE[INPUTS].astype({"checking_status": "category", "purpose": "category"})
ROWS = LATER[[*INPUTS, "housing"]].to_dict("records")


@pytest.fixture(scope="module")
def served(sqlite):
    with working_server(sqlite) as api, Client(api.url, ADMIN_KEY) as client:
        yield api, client


@pytest.fixture(scope="module")
def booster():
    return LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(TYPED[:600], PAST["class"])


def test_a_table_gives_a_report_cut_offs_drift_and_groups(served, booster, name):
    api, client = served
    client.publish(name, booster, target="class", policy=POLICY)
    client.predict_batch(name, LATER[INPUTS][:120])
    assert client.monitoring(name).drift_status == "not_measured"
    assert f'whytree_drift_measured{{model="{name}",version="1"}} 0' in api.get("/metrics").text

    dataset = client.upload(LATER)
    version = client.measure(name, dataset, held_out=True, monitor=["housing", "age"])
    report, risks = version.metrics, booster.predict_proba(TYPED[600:])[:, 0]
    assert (version.origin, version.parent, version.aliases) == ("measurement", 1, [])
    assert (report.rows, report.optimistic, report.table.dataset_hash) == (400, False, dataset.hash)
    assert report.auc == pytest.approx(roc_auc_score(LATER["class"] == "bad", risks))
    shares = {each.decision: each.share for each in report.decision_figures.decisions}
    assert shares["decline"] == pytest.approx((risks > POLICY["bands"][-2]["up_to"]).mean())
    assert client.changed_decisions(name, 2, dataset).changed == 0
    bands = client.cutoffs(name, 2, approval_rate=0.5).policy
    client.promote(name, client.with_policy(name, bands, 2).version)

    answers = client.predict_batch(name, [row | {"duration": row["duration"] + 20} for row in ROWS])
    assert not any(answer.warnings for answer in answers)
    declined = next(answer for answer in answers if answer.decision == "decline")
    assert declined.reasons[0].feature in INPUTS
    assert client.replay(declined.id).matches
    found = client.monitoring(name)
    assert (found.drift_status, found.shifted) == ("shifted", ["duration"])
    assert [each.column for each in found.groups] == ["housing", "age"]
    assert dataset.hash in client.dossier(name)

    again = client.retrain(name, PAST, params={"algorithm": "cart", "pruning": "none"})
    assert [each.name for each in again.features] == INPUTS
    assert client.verify().ok


def test_without_a_word_for_the_rows_the_figures_are_optimistic(served, booster, name):
    _, client = served
    first = client.publish(name, booster, target="class", policy=POLICY)
    version = client.measure(name, PAST.rename(columns=str.upper))
    assert version.hash == first.hash
    assert version.metrics.optimistic
    assert "may have been trained on them" in version.metrics.description
    assert "optimistic" in [notice.code for notice in client.cutoffs(name, 2).notices]


def test_a_regression_is_measured_with_weights_and_new_categories(served, name):
    _, client = served
    encoded = make_column_transformer((OneHotEncoder(), ["purpose"]), ("passthrough", ["duration"]))
    fitted = make_pipeline(encoded, DecisionTreeRegressor(max_depth=4))
    client.publish(name, fitted.fit(TABLE[["purpose", "duration"]], TABLE.credit_amount))
    new = LATER[:1].assign(purpose="yacht")
    version = client.measure(name, LATER, target="credit_amount", weight="age")
    expected = mean_absolute_error(
        LATER.credit_amount, fitted.predict(LATER), sample_weight=LATER.age
    )
    assert (version.target, version.metrics.mae) == ("credit_amount", pytest.approx(expected))
    assert client.measure(name, pd.concat([LATER, new]), 2).metrics.fallback_rate == 1 / 401


def test_a_lone_tree_has_every_page_and_export(served, name):
    api, client = served
    encoded = make_column_transformer((OneHotEncoder(), INPUTS[3:]), remainder="passthrough")
    fitted = make_pipeline(encoded, DecisionTreeClassifier(max_depth=4, random_state=0))
    client.publish(name, fitted.fit(PAST[INPUTS], PAST["class"]), policy=POLICY)
    dataset = client.upload(LATER)
    with Visitor(api) as visitor:
        visitor.sign_in()
        form = visitor.open(f"/console/models/{name}/measure")
        assert (
            "lacks the target" in visitor.submit(form, "/measure", 422, dataset_id=dataset.id).text
        )
        visitor.submit(form, "/measure", dataset_id=dataset.id, target="class", monitor="job")
        client.wait(next(client.jobs(model=name)))
        for tab in (
            "",
            "/report",
            "/rules",
            "/pruning",
            "/regions",
            "/cutoffs",
            "/try",
            "/compare",
        ):
            visitor.open(f"/console/models/{name}{tab}?version=2")
    for format in ("text", "rules", "json", "dot", "svg", "sql", "python", "pmml"):
        assert "checking_status" in client.export(name, format, 2)
    assert client.prune(name, 2, leaves=3).leaves <= 3


def test_labels_that_an_upload_takes_for_values_are_the_models_categories(served, name, tmp_path):
    _, client = served
    labels = {
        "rate": ["10%", "20%"],
        "month": ["Jan-2020", "Feb-2020", "Mar-2020"],
        "code": ["1.0", "2.50", "3", "NA", "3.0"],
    }
    X = pd.DataFrame({column: (own * 30)[:60] for column, own in labels.items()})
    X = X.astype("category")
    table = X.assign(y=sum(X[column].cat.codes for column in X))
    fitted = make_pipeline(OneHotEncoder(), DecisionTreeRegressor()).fit(X, table.y)
    client.publish(name, fitted, target="y")

    def measured(without):
        table[~table.code.isin(without)].to_csv(file := tmp_path / "later.csv", index=False)
        return client.measure(name, file)

    assert measured(["NA", "3", "3.0"]).metrics.rmse == 0
    for without, lost in ((["NA"], r"\['3', '3.0'\]"), (["3", "3.0"], r"\['NA'\]")):
        with pytest.raises(ApiError, match=f"{lost}.*types=code:category"):
            measured(without)


def test_what_cannot_be_measured_or_published_is_refused(served, booster, name, tmp_path):
    _, client = served
    client.publish(name, booster)
    dataset = client.upload(LATER)
    for table, fields, code in [
        (dataset, {}, "unknown_column"),
        (LATER.drop(columns="age"), {"target": "class"}, "unknown_column"),
        (dataset, {"target": "class", "monitor": ["sex"]}, "unknown_column"),
        (dataset, {"target": "purpose"}, "invalid_parameter"),
    ]:
        with pytest.raises(ApiError) as refusal:
            client.start_measuring(name, table, **fields)
        assert refusal.value.code == code
    trained = client.train(name, dataset, target="class", params={"pruning": "none"})
    with pytest.raises(ApiError, match="trained here"):
        client.measure(name, dataset, trained.version)
    with pytest.raises(ParameterError, match="another library"):
        client.publish(name, TreeClassifier(), policy=POLICY)
    (tmp_path / "model.pkl").write_bytes(b"\x80\x04.")
    with pytest.raises(ModelFileError, match="pickle"):
        client.publish(name, tmp_path / "model.pkl")
