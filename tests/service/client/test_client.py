"""The client against a real server."""

import gc
import math
import pickle
from datetime import UTC, date, datetime

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import whytree
from tests.support.api import eventually, serving
from tests.support.credit import FRAME, ROWS, publish_model
from tests.support.databases import ADMIN_KEY
from whytree import ApiError, Client, JobError, NoAnswerError, ParameterError, TreeClassifier
from whytree.core.model import artifact
from whytree.service.client import connection
from whytree.service.client.batching import Batch, BatchSender
from whytree.service.client.discovery import announced
from whytree.service.infra.limits import Limits
from whytree.service.schemas.decisions import RefusedRow
from whytree.service.schemas.problem import Problem

COLUMNS = {
    "amount": [1.5, None, 3.0, 4.25] * 10,
    "count": [1, 2, None, 4] * 10,
    "kind": ["a", None, "NA", "b"] * 10,
    "flag": [True, False, None, True] * 10,
    "day": [date(2024, 1, 31), None, date(2024, 3, 1), date(2024, 3, 2)] * 10,
    "paid": ["yes", "no", "no", "yes"] * 10,
}
FRAMES = {
    "polars": pl.DataFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
    "pandas": pd.DataFrame(COLUMNS),
    "nullable": pd.DataFrame(COLUMNS).convert_dtypes().astype({"day": "datetime64[ns]"}),
    "rows": pl.DataFrame(COLUMNS).to_dicts(),
}


@pytest.fixture(scope="module")
def client(working_api):
    with Client(working_api.url, ADMIN_KEY) as made:
        yield made


@pytest.fixture
def model(working_api, name):
    publish_model(working_api.service.db, name=name)
    return name


class Unreliable(httpx.HTTPTransport):
    """The server does its work, but its first answers are lost."""

    def __init__(self, losses):
        super().__init__(verify=False)
        self.losses = losses

    def handle_request(self, request):
        response = super().handle_request(request)
        if not self.losses:
            return response
        response.read()
        if isinstance(loss := self.losses.pop(), int):
            return httpx.Response(loss, text="<html>")
        raise loss


@pytest.fixture
def unreliable(working_api, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE", 0)
    return lambda *losses: Client(working_api.url, ADMIN_KEY, transport=Unreliable(list(losses)))


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_means_the_same(client, name, kind):
    dataset = client.upload(FRAMES[kind])
    assert dataset.hash == client.upload(FRAMES["polars"].write_csv().encode()).hash
    client.train(name, dataset, target="paid", params={"pruning": "none"})
    answers = client.predict_batch(name, FRAMES[kind], references=np.arange(40))
    assert [answer.prediction for answer in answers] == COLUMNS["paid"]
    second = client.decision(answers[1].id)
    assert (second.reference, second.row["kind"], second.row["day"]) == ("1", None, None)


def test_a_declared_category_stays_one(client):
    frame = pd.DataFrame({"zip": pd.Categorical([10115, 80331]), "size": [1, 2]})
    assert [column.type for column in client.upload(frame).columns] == ["category", "number"]


def test_infinity_is_refused_and_not_taken_for_missing(client, model):
    rows = [ROWS[0] | {"duration": value} for value in (math.inf, np.float32("nan"), np.int8(6))]
    assert [isinstance(a, RefusedRow) for a in client.predict_batch(model, rows)] == [1, 0, 0]
    assert client.predict(model, FRAME.to_pandas().iloc[1]).decision == "decline"


def test_a_long_frame_goes_in_batches_and_comes_back_in_pages(client, model):
    frame = pl.concat([FRAME, FRAME.head(5)])
    answers = client.predict_batch(model, frame)
    assert answers[-1].path == answers[4].path
    since = datetime(2020, 1, 1, tzinfo=UTC)
    found = client.decisions(model=model, order="oldest", since=since, limit=400)
    assert [decision.id for decision in found] == [answer.id for answer in answers]


def test_a_batch_above_the_servers_limit_is_split(sqlite, name):
    with (
        sqlite.database() as settings,
        serving(settings.model_copy(update={"limits": Limits(batch_rows=3)})) as api,
        Client(api.url, ADMIN_KEY) as client,
    ):
        publish_model(api.service.db, name=name)
        answers = client.predict_batch(name, ROWS[:10], references=range(10))
        assert [client.decision(answer.id).reference for answer in answers] == list("0123456789")


def test_the_server_decides_a_batch_while_the_last_is_taken(client, model):
    seen = []

    def take(_):
        eventually(lambda: len(list(client.decisions(model=model))) >= 2)
        seen.append(len(list(client.decisions(model=model))))

    batches = [Batch(ROWS[:1], [None], key) for key in "ab"]
    BatchSender(client, model, None, lambda body: [body]).send(batches, take)
    assert seen == [2, 2]


def test_the_garbage_collector_is_left_alone(client, model):
    """It belongs to the whole process, so one thread would undo what another did to it."""
    states = []
    sender = BatchSender(client, model, None, lambda _: [gc.isenabled()])
    sender.send([Batch(ROWS[:1], [None], "collector")], states.extend)
    assert states == [True]


def test_batches_whose_answers_are_lost_come_back_once_and_in_order(client, unreliable, model):
    with unreliable(httpx.ReadError("lost"), 502) as flaky:
        answers = flaky.predict_batch(model, ROWS[:3], idempotency_key=1042)
    assert answers == client.predict_batch(model, ROWS[:3], idempotency_key="1042")
    assert len(list(client.decisions(model=model))) == 3


@pytest.mark.parametrize("key", ["Müller", "", " a", "a\n", "a" * 256])
def test_an_idempotency_key_that_no_header_can_carry_is_named(client, model, key):
    before = client.audit_head()
    for call in (
        lambda: client.predict(model, ROWS[0], idempotency_key=key),
        lambda: client.predict_batch(model, ROWS[:2], idempotency_key=key),
        lambda: client.train(model, FRAME, target="class", idempotency_key=key),
        lambda: client.request("GET", "/v1/models", idempotency_key=key),
    ):
        with pytest.raises(ParameterError, match="printable ASCII"):
            call()
    assert client.audit_head() == before


@pytest.mark.parametrize("text", ["\udcfc", "a" * 70_000], ids=["surrogate", "long"])
def test_text_that_no_url_can_carry_is_named(client, text):
    with pytest.raises(ParameterError, match="URL"):
        client.model(text)
    with pytest.raises(ParameterError, match="URL"):
        next(client.decisions(reference=text))


def test_a_lost_answer_is_asked_for_again_and_recorded_once(client, unreliable, model):
    with unreliable(httpx.ReadError("lost"), 502) as flaky:
        decision = flaky.predict(model, ROWS[0])
    assert [found.id for found in client.decisions(model=model)] == [decision.id]
    with unreliable(httpx.ReadError("lost")) as flaky:
        override = flaky.override(decision.id, "review", "Checked by hand")
    assert client.decision(decision.id).overrides == [override]
    dataset = client.upload(FRAME.head(50))
    with unreliable(httpx.ReadTimeout("lost")) as flaky:
        flaky.train(model, dataset, target="class", params={"pruning": "none"})
    assert len(list(client.jobs(model=model))) == 1


@pytest.mark.parametrize(("loss", "error"), [(httpx.ReadError(""), NoAnswerError), (502, ApiError)])
def test_what_is_not_safe_to_repeat_is_sent_once(client, unreliable, model, loss, error):
    with unreliable(loss) as flaky, pytest.raises(error):
        flaky.prune(model, leaves=2)
    assert client.model(model).latest_version == 2


def test_an_upload_that_was_turned_away_is_sent_whole_again(unreliable):
    with unreliable(429) as flaky:
        assert flaky.upload(b"a,b\n1,2\n3,4\n").rows == 2


def test_errors_carry_the_problem_document(client, model):
    with pytest.raises(ApiError, match="must be a number") as refused:
        client.predict(model, ROWS[0] | {"duration": "abc"})
    error = pickle.loads(pickle.dumps(refused.value))
    assert (error.status, error.code, error.problem.feature) == (422, "wrong_type", "duration")
    with pytest.raises(JobError) as failed:
        client.train(model, FRAME.head(50), target="class", task="regression")
    assert failed.value.problem == failed.value.job.error
    with pytest.raises(ParameterError):
        client.version("..")


def test_the_saved_key_goes_to_the_local_server_only(working_api, tmp_path, monkeypatch):
    monkeypatch.setenv("WHYTREE_DATA_DIR", str(tmp_path))
    (tmp_path / "admin.key").write_text(f"{ADMIN_KEY}\n")
    with announced(tmp_path, working_api.url), Client() as local:
        assert (local.audit_head().seq > 0, ADMIN_KEY in repr(local)) == (True, False)
        with pytest.raises(Problem, match="There is no key"):
            Client("http://127.0.0.1:1")
    # The address stays behind, as after a crash, and whoever has that port now is a stranger.
    assert (tmp_path / "server.url").exists()
    with pytest.raises(NoAnswerError, match="No server is running"):
        Client()
    with pytest.raises(Problem, match="There is no key"):
        Client(working_api.url)


def test_what_numpy_and_pandas_make_of_plain_values_is_taken(client, model):
    assert client.prune(model, leaves=np.int64(2)).leaves == 2
    answers = client.predict_batch(model, ROWS[:2], pd.Series([7, None]), version=np.int64(1))
    assert [client.decision(answer.id).reference for answer in answers] == ["7", None]
    with pytest.raises(ParameterError, match="column's name"):
        client.predict_batch(model, ROWS[:2], references="id")
    with pytest.raises(whytree.DataError, match="holds a Series"):
        client.predict(model, FRAME.head(1).to_pandas())


def fitted(kind):
    X, y = FRAME.drop("class"), FRAME["class"]
    if kind == "HoeffdingClassifier":
        return whytree.HoeffdingClassifier().fit(X, y)
    sizes = {"Tree": {"max_depth": 3}, "Scorecard": {"max_splits": 4}}
    size = sizes.get(kind.removesuffix("Classifier").removesuffix("Regressor"), {"n_estimators": 5})
    if kind.endswith("Regressor"):
        y = FRAME["age"].alias("years")
    return getattr(whytree, kind)(**size).fit(X, y)


@pytest.mark.filterwarnings("ignore::whytree.WhytreeWarning")
@pytest.mark.parametrize(
    "kind", [n for n in dir(whytree) if n.endswith(("Classifier", "Regressor"))]
)
def test_an_estimator_is_published_served_and_downloaded(client, name, kind):
    estimator, X = fitted(kind), FRAME.drop("class").head(30)
    version = client.publish(name, estimator, source="notebook")
    assert (version.origin, version.source, version.dataset_id) == ("import", "notebook", None)
    assert (version.hash, version.aliases) == (artifact.model_hash(estimator.model_), ["live"])
    expected = estimator.predict(X).tolist()
    assert [answer.prediction for answer in client.predict_batch(name, X)] == expected
    downloaded = client.download(name)
    assert (type(downloaded), downloaded.predict(X).tolist()) == (type(estimator), expected)


def test_a_published_tree_is_retrained_by_its_own_parameters(client, name):
    client.publish(name, TreeClassifier(max_depth=2).fit(FRAME.drop("class"), FRAME["class"]))
    with pytest.raises(ApiError, match="dataset_id"):
        client.retrain(name)
    version = client.retrain(name, FRAME, promote="if_better")
    assert (version.depth, version.parent, version.aliases) == (2, 1, [])
    assert client.verify().ok
