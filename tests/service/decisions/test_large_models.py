"""Large models through the service: short answers, their replays, and the limits."""

from dataclasses import replace

import pytest

from tests.core.handmade import balanced, chain, handmade, number
from tests.core.test_answer_size import POLICY, by_zip, wide
from tests.service.console.browsing import Visitor
from tests.service.decisions.loans import Desk
from tests.support.api import body_of, refusal, serving
from tests.support.credit import credit_model, publish_model
from tests.support.tables import loans
from whytree.core.model.ensemble import Ensemble
from whytree.core.predict.tree import traversal
from whytree.service.infra.limits import Limits
from whytree.service.schemas.decisions import Decision


def forest_of(model, trees):
    return replace(model, learned=Ensemble("forest", (model.tree,) * trees, (0.0, 0.0)))


@pytest.mark.parametrize(
    ("make", "value", "shown"),
    [
        (by_zip, None, "zip is missing or one of 4,500 categories"),
        (
            lambda: handmade(
                [number("x", 0, 200, True)], balanced(200), policy=POLICY, blends=True
            ),
            None,
            "and 180 more (90",
        ),
        (lambda: forest_of(wide(150), 1), 60, "50 more, together"),
    ],
    ids=["categories", "blend", "contributions"],
)
def test_a_short_answer_is_recorded_and_shown(sqlite_api, make, value, shown):
    model = make()
    desk = Desk(sqlite_api, model)
    decision = desk.decide(dict.fromkeys(model.schema.positions, value))
    Decision.model_validate(decision)
    assert desk.get(decision).items() >= decision.items()
    with Visitor(sqlite_api) as visitor:
        visitor.sign_in()
        assert shown in visitor.open(f"/console/decisions/{decision['id']}").text


def test_a_record_with_whole_lists_still_matches(sqlite_api, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(traversal, "MOST_LISTED", 10_000)
        desk = Desk(sqlite_api, by_zip())
        decision = desk.decide({"zip": "zip2", "x": 1})
    desk.publish(by_zip())
    replay = body_of(sqlite_api.post(f"/v1/decisions/{decision['id']}/replay", json={"version": 2}))
    assert len(replay["original"]["path"][0]["operand"]) == 4500
    assert (replay["path"][0]["operand"], replay["matches"]) == (["zip2"], True)


def test_too_many_tree_paths_are_refused(sqlite_api, monkeypatch):
    monkeypatch.setattr("whytree.service.decisions.whatif.MOST_TREE_PATH_STEPS", 100)
    desk, body = Desk(sqlite_api, forest_of(chain(40), 3)), {"row": {"x": 1}}
    body_of(sqlite_api.post(f"{desk.path}/explain", json=body))
    asked = sqlite_api.post(f"{desk.path}/explain", json=body | {"tree_paths": True})
    refusal(asked, 422, "too_many_steps")


def test_the_size_limit_fails_a_job_but_a_stored_version_opens(sqlite):
    with sqlite.database(limits=Limits(model_bytes=2100)) as settings, serving(settings) as api:
        request = {"rows": loans(60).to_dicts(), "target": "outcome"}
        job = api.finish(api.post("/v1/models/loans/jobs", json=request))
        assert (job["status"], job["error"]["code"]) == ("failed", "model_too_large")
        assert "WHYTREE_LIMITS__MODEL_BYTES" in job["error"]["detail"]
        publish_model(api.service.db, credit_model())
        row = dict.fromkeys(credit_model().schema.positions)
        body_of(api.post("/v1/models/credit/predict", json={"row": row}))
