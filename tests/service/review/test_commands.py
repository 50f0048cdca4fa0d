"""The commands for review, release, erasure and holds. They go through the client's methods."""

from functools import partial
from pathlib import Path

import polars as pl
import pytest

from tests.service.cli.running import run_whytree
from tests.service.decisions.loans import POLICY, REVIEWED, Desk, debt_only, ids, loan_model
from whytree.core.model.policy import Policy


@pytest.fixture
def whytree(there, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return partial(run_whytree, there.api)


def secret(headers):
    return {"WHYTREE_KEY": headers["Authorization"].removeprefix("Bearer ")}


@pytest.mark.parametrize("own", ["note", "id,reference,Value"])
def test_the_output_of_predict_with_outcomes_added_is_a_file_of_outcomes(whytree, here, own):
    cells = ",x" * len(own.split(","))
    Path("in.csv").write_text(f"debt,home,{own}\n10,own{cells}\n60,rent{cells}\n")
    assert whytree("predict", here.name, "in.csv", "-o", "out.csv").status == 0
    pl.read_csv("out.csv").with_columns(outcome=pl.Series(["good", "bad"])).write_csv("out.csv")

    assert whytree("outcomes", here.name, "out.csv", "--json").json["recorded"] == 2
    assert [each["outcome"]["value"] for each in here.search()] == ["good", "bad"]


def test_a_file_gives_a_rollouts_version_its_own_inputs(whytree, replicas):
    desk, when = Desk(replicas[0], debt_only()), {"feature": "debt", "operator": ">", "operand": 99}
    rule = {"name": "huge", "when": [when], "decision": "decline"}
    desk.publish(loan_model().with_policy(Policy.of(POLICY | {"rules": [rule]})))
    assert whytree("rollout", desk.name, 2, "--share", 1, "--accept-new-inputs").status == 0
    Path("in.csv").write_text("debt,home\n60,own\n60,rent\n100,own\n")
    done = whytree("predict", desk.name, "in.csv", "-o", "out.csv")
    assert (done.status, "trial" in done.err) == (0, False)
    found = pl.read_csv("out.csv").select("decision", "rule").rows()
    assert found == [("review", None), ("decline", None), ("decline", "huge")]

    Path("in.csv").write_text("debt\n60\n")
    assert "no column 'home'" in whytree("predict", desk.name, "in.csv").err
    assert "are a trial" in whytree("predict", desk.name, "in.csv", "--version", 1).err


def test_a_reviewer_takes_a_case_and_settles_it(whytree, here, keys):
    first, second = here.decide_all([REVIEWED] * 2)
    ann, model = partial(whytree, **secret(keys["ann"])), ("--model", here.name)
    assert "Waiting in all: 2." in ann("reviews", "list", *model).err
    settle = ann("reviews", "next", *model).out.splitlines()[-1].split()[1:]
    assert "ann has claimed" in whytree("reviews", "claim", first["id"]).err
    assert ann("reviews", "release", first["id"]).status == 0
    here.override(first, to="decline")

    settle[settle.index("DECISION")] = "approve"
    assert "admin overrode it to 'decline'" in ann(*settle).err
    assert ann("reviews", "next", *model, "--after", second["id"]).status == 1
    declined = whytree("decisions", "list", *model, "--standing", "decline", "--json").json
    assert ids(declined) == ids([first])


def test_a_release_by_commands(whytree, here):
    assert whytree("require-approval", here.name, "--json").json["approval_required"]
    assert "has none" in whytree("rollout", here.name, 2, "--share", 0.25).err
    given = whytree("approve", here.name, 2, "--reason", "Checked", "--json").json
    assert whytree("approvals", here.name, 2, "--json").json == [given]
    seen = whytree("rollout", here.name, 2, "--share", 0.25, "--json").json["seq"]
    assert "version 1, live" in whytree("monitor", here.name).out
    assert whytree("end-rollout", here.name, "--last-change", seen).status == 0
    for command in (["suspend"], ["resume"], ["rollback"], ["promote", 2], ["require-approval"]):
        refused = whytree(command[0], here.name, *command[1:], "--last-change", seen)
        assert "admin ended the rollout of version 2" in refused.err


def test_a_hold_blocks_an_erasure_until_it_is_released(whytree, here):
    case, reference = here.decide(reference=here.name), ("--reference", here.name)
    hold = whytree("holds", "place", *reference, "--reason", "Appeal", "--json").json
    assert hold in whytree("holds", "list", "--json").json
    assert "legal hold" in whytree("erase", *reference).err
    assert whytree("holds", "release", hold["id"]).status == 0
    assert whytree("erase").status == 2
    assert case["id"] in whytree("erase", *reference, "--json").json["ids"]
    assert here.get(case)["erased"]
