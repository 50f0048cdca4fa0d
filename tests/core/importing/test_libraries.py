"""Each import answers as its source does, on and beside every threshold."""

import pickle
import warnings
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.sparse import csr_matrix
from sklearn import ensemble, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import whytree
from tests.core.importing.sources import NUMBERS, TEXTS, answers, assert_same, table
from whytree.core.explain.counterfactuals import counterfactuals

X, Y = table()
NUMERIC = X[NUMBERS]
FILLED = NUMERIC.fillna(1.0)
TYPED = X.astype(dict.fromkeys([*TEXTS, "grade"], "category"))
FLOAT32 = 1e-5

FEW = {"n_estimators": 3, "max_depth": 4, "random_state": 0}
Light = partial(lightgbm.LGBMClassifier, **FEW, n_jobs=1, verbose=-1, min_data_per_group=5)
LightNumber = partial(lightgbm.LGBMRegressor, **FEW, n_jobs=1, verbose=-1)
Xgb = partial(xgboost.XGBClassifier, **FEW, n_jobs=1, enable_categorical=True)
XgbNumber = partial(xgboost.XGBRegressor, **FEW, n_jobs=1, enable_categorical=True)
Hist = partial(ensemble.HistGradientBoostingClassifier, max_iter=3, max_depth=4)
Lone = partial(tree.DecisionTreeClassifier, max_depth=6, random_state=0)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def named(value):
    return type(value).__name__ if hasattr(value, "fit") else value if type(value) is str else ""


@pytest.mark.parametrize(
    ("estimator", "rows", "target"),
    [
        (Lone(), NUMERIC, "three"),
        (Lone(), FILLED, "two"),
        (tree.DecisionTreeRegressor(max_depth=6), NUMERIC, "number"),
        (tree.DecisionTreeRegressor(max_depth=4, criterion="absolute_error"), FILLED, "number"),
        (ensemble.RandomForestClassifier(**FEW, class_weight="balanced"), NUMERIC, "three"),
        (ensemble.ExtraTreesRegressor(**FEW), NUMERIC, "number"),
        (ensemble.GradientBoostingClassifier(**FEW), FILLED, "three"),
        (ensemble.GradientBoostingClassifier(**FEW, loss="exponential"), FILLED, "two"),
        (ensemble.GradientBoostingRegressor(**FEW, loss="huber"), FILLED, "number"),
        (Hist(), TYPED, "three"),
        (Hist(), NUMERIC, "two"),
        (ensemble.HistGradientBoostingRegressor(max_iter=2), TYPED, "number"),
        (Light(), TYPED, "three"),
        (Light(sigmoid=0.7), TYPED, "two"),
        (Light(objective="multiclass", num_class=2), NUMERIC, "two"),
        (Light(use_missing=False), NUMERIC, "two"),
        (Light(boosting_type="rf", subsample=0.6, subsample_freq=1), TYPED, "two"),
        (LightNumber(boosting_type="dart", objective="quantile"), TYPED, "number"),
        (Xgb(), TYPED, "three"),
        (Xgb(max_cat_to_onehot=50, num_parallel_tree=2), TYPED, "three"),
        (Xgb(tree_method="exact", gamma=3, enable_categorical=False), NUMERIC, "two"),
        (XgbNumber(booster="dart", rate_drop=0.5, one_drop=1), TYPED, "number"),
    ],
    ids=named,
)
def test_a_model_answers_as_its_source(estimator, rows, target, tmp_path):
    tolerance = FLOAT32 if "XGB" in named(estimator) else 1e-12
    assert_same(estimator.fit(rows, Y[target]), rows, tmp_path, tolerance, X=rows)


def encoders(**options):
    filled = SimpleImputer(strategy="constant", fill_value="none")
    return {
        "one hot": OneHotEncoder(handle_unknown="ignore", **options),
        "infrequent": OneHotEncoder(
            handle_unknown="infrequent_if_exist", min_frequency=12, drop="first", **options
        ),
        "filled": make_pipeline(filled, OneHotEncoder(handle_unknown="ignore", **options)),
        "ordinal": OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    }


@pytest.mark.parametrize("last", [Lone, Light, Xgb, Hist], ids=["tree", "light", "xgb", "hist"])
@pytest.mark.parametrize("encoder", encoders())
def test_a_pipeline_becomes_conditions_on_its_inputs(encoder, last, tmp_path):
    columns = make_column_transformer(
        (SimpleImputer(strategy="median", add_indicator=True), ["income", "change"]),
        (encoders()[encoder], TEXTS),
        (OneHotEncoder(drop="if_binary"), ["grade", "owner"]),
        ("drop", ["lines"]),
        remainder="passthrough",
        sparse_threshold=0,
    )
    pipeline = make_pipeline(columns, last()).fit(X, Y["two"])
    imported = assert_same(pipeline, X, tmp_path, FLOAT32)
    schema = imported.model_.schema
    assert (set(schema.positions), schema.other_columns) == (set(X) - {"lines"}, ("lines",))
    new = X.assign(job="new", region=X.region.where(X.owner))
    np.testing.assert_allclose(answers(imported, new), answers(pipeline, new), atol=FLOAT32)


def test_xgboost_takes_the_zeros_of_a_sparse_matrix_for_missing(tmp_path):
    rows = X[TEXTS]
    assert_same(make_pipeline(OneHotEncoder(), Xgb()).fit(rows, Y["two"]), rows, tmp_path, FLOAT32)
    matrix = csr_matrix(FILLED.to_numpy())
    with pytest.raises(whytree.ModelFileError, match="each 0 there for a missing value"):
        whytree.import_model(Xgb().fit(matrix, Y["two"]), matrix)
    imported = whytree.import_model(light := Light().fit(matrix, Y["two"]), matrix)
    np.testing.assert_allclose(answers(imported, FILLED.to_numpy()), answers(light, matrix))


def test_codes_in_a_matrix_are_categories(tmp_path):
    rows = pd.DataFrame(np.column_stack([TYPED.region.cat.codes, X.income]))
    light = Light().fit(rows.to_numpy(), Y["two"], categorical_feature=[0])
    xgb = Xgb(feature_types=["c", "q"]).fit(rows.to_numpy(), Y["two"])
    for fitted in (light, xgb):
        imported = assert_same(fitted, rows, tmp_path, FLOAT32)
        odd = np.array([[99, 1e4], [-1, 1e4], [np.nan, 1e4]])
        np.testing.assert_allclose(answers(imported, odd), answers(fitted, odd), atol=FLOAT32)


@pytest.mark.parametrize("library", [Light, Xgb])
def test_a_file_stops_where_early_stopping_did(library, tmp_path):
    rows = TYPED.drop(columns="owner").rename(columns={"debt ratio": "debt"})
    later = [(rows[300:], Y["two"][300:])]
    fitted = library(n_estimators=60, learning_rate=0.9, early_stopping_rounds=3)
    with warnings.catch_warnings(action="ignore"):  # LightGBM is renaming eval_set
        fitted.fit(rows[:300], Y["two"][:300], eval_set=later)
    (fitted.booster_ if library is Light else fitted).save_model(file := tmp_path / "saved.json")
    imported = whytree.import_model(file, classes=["good", "bad"], target="default")
    assert (imported.classes_.tolist(), imported.model_.target) == (["good", "bad"], "default")
    np.testing.assert_allclose(answers(imported, rows), answers(fitted, rows), atol=FLOAT32)


def test_what_the_source_never_saw_or_refuses_is_a_fallback():
    row = TYPED.iloc[0].to_dict()
    light = Light(n_estimators=20).fit(TYPED, Y["two"])
    imported = whytree.import_model(light, TYPED)
    gap = imported.decide(row | {"change": None})
    assert gap.fallback
    assert gap.probabilities["1"] == pytest.approx(
        answers(light, TYPED.assign(change=np.nan))[0, 1]
    )
    assert not imported.decide(row | {"income": None}).fallback
    assert not imported.decide(row | {"income": 1e12, "job": "a"}).warnings
    new = imported.decide(row | {"region": "new"})
    assert [warning.code for warning in new.warnings] == ["rare_category"]
    strict = whytree.import_model(Xgb().fit(TYPED, Y["two"]), TYPED)
    assert strict.decide(row | {"region": "new"}).fallback


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_lone_tree_states_its_true_rows(class_weight):
    fitted = Lone(class_weight=class_weight).fit(NUMERIC, Y["three"])
    imported, leaves = whytree.import_model(fitted), fitted.apply(NUMERIC)
    for at in range(20):
        counts = np.bincount(Y["three"][leaves == leaves[at]], minlength=3).tolist()
        assert list(imported.decide(NUMERIC.iloc[at].to_dict()).leaf.counts.values()) == counts


def test_a_tree_that_has_lost_its_rows_claims_none():
    weights = np.random.default_rng(0).random(len(X))
    imported = whytree.import_model(Lone().fit(NUMERIC, Y["two"], sample_weight=weights))
    answer = imported.decide(NUMERIC.iloc[0].to_dict())
    assert answer.leaf is None
    assert answer.contributions.features


@pytest.mark.parametrize("library", [Light, Xgb])
def test_contributions_are_the_librarys_own(library):
    fitted = library().fit(rows := TYPED.drop(columns="owner"), Y["two"])
    if library is Light:
        theirs = fitted.predict(rows, pred_contrib=True)
    else:
        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        theirs = fitted.get_booster().predict(matrix, pred_contribs=True)
    imported = whytree.import_model(fitted, rows, policy={"adverse_class": 1})
    for row, expected in zip(rows.to_dict("records")[:20], theirs, strict=False):
        found = imported.decide(row).contributions
        effects = {item.feature: item.effect for item in found.features}
        assert [*(effects.get(n, 0) for n in rows), found.base] == pytest.approx(expected, abs=1e-5)


def test_labels_that_the_model_has_lost_come_from_x(tmp_path):
    accented = TYPED.assign(job=TYPED.job.cat.rename_categories({"a": "Ärztin"}))
    ordered = TYPED.assign(grade=TYPED.grade.cat.as_ordered())
    coded = TYPED[["grade"]].assign(lines=X.lines.clip(0, 2))  # whose are the labels 10, 20, 35?
    for fitted, rows in (
        (Xgb().fit(accented, Y["two"]), accented),
        (Light().fit(ordered, Y["two"]), ordered),
        (Light().fit(coded, Y["two"], categorical_feature=["lines"]), coded),
    ):
        with pytest.raises(whytree.ModelFileError, match="rows of the training frame as X"):
            whytree.import_model(fitted)
        assert_same(fitted, rows, tmp_path, FLOAT32, X=rows)


def test_x_tells_of_float32_and_of_nullable_or_empty_columns():
    """0.2 is the very threshold between 0.1 and 0.3, and as a float32 it may be on either side."""
    tenths = np.arange(400) % 20
    rows = pd.DataFrame(
        {"rate": (tenths / 10).astype("float32"), "none": pd.Categorical([None] * 400)}
    )
    rows["owner"] = X.owner.astype("boolean").mask(X.income.isna())
    y, odd = tenths % 4 + X.owner, tenths % 2 == 1
    fitted = LightNumber(min_child_samples=1, max_depth=9).fit(rows[odd], y[odd])
    imported = whytree.import_model(fitted, rows[odd])
    np.testing.assert_allclose(imported.predict(rows), fitted.predict(rows), rtol=1e-12)


def test_an_import_that_would_differ_on_x_is_refused():
    fitted = Light().fit(TYPED, Y["two"])
    with pytest.raises(whytree.ModelFileError, match=r"answer \d+ rows of X differently"):
        whytree.import_model(fitted, TYPED.assign(region=X.region.str.upper().astype("category")))
    with pytest.raises(whytree.DataError, match="the columns that the model was fitted on"):
        whytree.import_model(fitted, TYPED[TYPED.columns[::-1]])


def test_none_is_missing_unless_the_pipeline_tells_it_from_nan(tmp_path):
    rows = X[["job"]].astype(object).where(X[["job"]].notna(), None)
    fitted = make_pipeline(OneHotEncoder(), Lone()).fit(rows, Y["two"])
    np.testing.assert_allclose(answers(whytree.import_model(fitted), rows), answers(fitted, rows))
    with pytest.raises(whytree.ModelFileError, match="tells None from NaN"):
        whytree.import_model(make_pipeline(encoders()["filled"], Lone()).fit(rows, Y["two"]))


@pytest.mark.parametrize("target", ["two", "three"])
def test_a_bare_booster_is_checked_against_x(target):
    boosters = [Light().fit(TYPED, Y[target]).booster_, Xgb().fit(TYPED, Y[target]).get_booster()]
    if target == "three":
        boosters.append(Xgb(objective="multi:softmax").fit(TYPED, Y[target]).get_booster())
    for booster in boosters:
        assert whytree.import_model(booster, TYPED).feature_names_in_.tolist() == list(X)


def test_a_counterfactual_keeps_a_count_whole():
    fitted = Lone().fit(pd.DataFrame({"late": [0, 0, 1, 2]}), ["good", "good", "bad", "bad"])
    imported = whytree.import_model(fitted, policy={"adverse_class": "bad"})
    assert counterfactuals(imported.model_, {"late": 2})[0]["changes"][0]["to"] == 0


SPARSE = make_column_transformer((OneHotEncoder(), ["region"]), ("passthrough", ["change"]))


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (LogisticRegression(), "LogisticRegression"),
        (ensemble.AdaBoostClassifier(n_estimators=1), "AdaBoostClassifier"),
        (make_pipeline(StandardScaler(), Lone()), "StandardScaler"),
        (make_pipeline(SimpleImputer(missing_values=0), Lone()), "missing_values=0"),
        (ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=1), "poisson"),
        (LightNumber(objective="tweedie"), "tweedie"),
        (LightNumber(reg_sqrt=True), "sqrt"),
        (LightNumber(linear_tree=True), "linear_tree"),
        (Light(zero_as_missing=True), "zero_as_missing"),
        (Light(pred_early_stop=True), "pred_early_stop"),
        (Xgb(missing=0), "missing=0"),
        (XgbNumber(objective="count:poisson"), "count:poisson"),
        (XgbNumber(objective="reg:logistic"), "reg:logistic"),
        (make_pipeline(SPARSE, Xgb()), "sparse_threshold=0"),
    ],
    ids=named,
)
def test_anything_else_is_refused_by_name(estimator, name):
    estimator.fit(X if "sparse" in name else X[["change", "lines"]], Y["two"])
    with pytest.raises(whytree.ModelFileError, match=name) as refusal:
        whytree.import_model(estimator)
    assert refusal.value.code == "unsupported_model"


def test_files_that_cannot_be_read_are_refused(tmp_path):
    light, xgb = Light().fit(NUMERIC, Y["two"]).booster_, Xgb().fit(NUMERIC, Y["two"]).get_booster()
    text = light.model_to_string().encode()
    files = [
        (pickle.dumps(light), "pickle"),
        (xgb.save_raw("ubj"), "ends in .json"),
        (text[: len(text) // 3], "cannot be read"),
        (text.replace(b"left_child=", b"left_child=0 "), "cannot be read"),
        (xgb.save_raw("json")[:900], "cannot be read"),
        (xgb.save_raw("json").replace(b'"left_children":[1', b'"left_children":[0'), "ancestor"),
        (b"a,b\n1,2\n", "These can"),
    ]
    for content, words in files:
        (tmp_path / "model").write_bytes(content)
        with pytest.raises(whytree.ModelFileError, match=words):
            whytree.import_model(tmp_path / "model")
