"""The commands as a user meets them."""

import csv
import json
import os
import re
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from tests.support.credit import CSV, FRAME, POLICY, ROWS, credit_model, publish_model
from tests.support.processes import free_port
from whytree.service import cli
from whytree.service.cli.output import write_atomically
from whytree.service.client import connection

HOSTILE = "[bold red]x[/nothing]\x1b]0;title\x07\x9b2J"


def read(path, separator=","):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=separator))


def test_a_session_from_a_csv_to_a_verified_log(whytree):
    Path("loans.csv").write_bytes(CSV)
    Path("policy.json").write_text(json.dumps(POLICY))
    FRAME.head(60).drop("class").with_row_index("id").write_csv("new.csv")

    trained = whytree("train", "credit", "loans.csv", "--target=class", "--policy=policy.json")
    assert trained.status == 0, trained.err
    assert "Read 1,000 rows and 21 columns." in trained.err
    assert whytree("export", "credit").out in trained.out
    assert "`checking_status`" in whytree("export", "credit", "--format=sql", "--dialect=mysql").out
    assert re.search(r"^auc +0\.7\d+ +0\.5000$", trained.out, re.MULTILINE)
    assert trained.out.endswith("and is live.\n")

    summary = whytree("predict", "credit", "new.csv", "-o", "out.csv", "--reference=id", "--json")
    scored, expected = read("out.csv"), [credit_model().decide(row) for row in ROWS[:60]]
    assert [row["decision"] for row in scored] == [answer.decision for answer in expected]
    assert [float(r["probability"]) for r in scored] == [a.probabilities["bad"] for a in expected]
    assert scored[7]["path"] == "; ".join(step.text for step in expected[7].path)
    (recorded,) = whytree("decisions", "list", "--reference=7", "--json").json
    assert (recorded["id"], recorded["row"]) == (scored[7]["whytree_id"], ROWS[7])

    whytree("decisions", "override", recorded["id"], "approve", "--reason=Payslips")
    whytree("decisions", "outcome", recorded["id"], "bad")
    story = whytree("decisions", "show", recorded["id"]).out
    assert "Overridden to approve by admin: Payslips\nOutcome: bad" in story
    assert "Overridden to approve" in whytree("decisions", "explain", recorded["id"]).out
    FRAME.head(60).with_row_index("reference")["reference", "class"].write_csv("repaid.csv")
    assert whytree("outcomes", "credit", "repaid.csv", "--json").json["refused"] == 0
    assert "Outcomes: 60" in whytree("monitor", "credit").out

    path = whytree("pruning-path", "credit").out.splitlines()
    leaves, _, alpha = path[-3].split()[:3]
    assert whytree("prune", "credit", "--alpha", alpha, "--json").json["leaves"] == int(leaves)
    assert "\n+ if " in whytree("compare", "credit", "2").out
    assert "of 60 decisions" in whytree("challenge", "credit", "2").out
    assert whytree("promote", "credit", "2", "--expected=9").status == 2
    assert whytree("promote", "credit", "2").out == "Version 2 of credit is live, in place of 1.\n"
    assert "Tuning figures" in whytree("show", "credit").out
    assert whytree("rollback", "credit", "--json").json["version"] == 1
    Path("none.json").write_text("null")
    changes = ("-p", "max_depth=2", "--policy=none.json", "--promote=always")
    again = whytree("retrain", "credit", *changes, "--json").json
    assert again["policy"] is None
    assert (again["depth"], again["aliases"], again["promotion"]["promoted"]) == (2, ["live"], True)
    listed = whytree("versions", "credit").out.splitlines()[1:]
    assert [line.split()[0] for line in listed] == ["1", "2", "3"]

    receipt = f"--receipt={summary.json['receipt']}"
    assert whytree("audit", "verify", receipt, "--json").json["ok"]
    assert whytree("audit", "export", "-o", "log.jsonl").status == 0
    assert whytree("audit", "verify", "--file=log.jsonl", receipt).status == 0
    Path("log.jsonl").write_text(Path("log.jsonl").read_text().replace("decline", "approve", 1))
    assert whytree("audit", "verify", "--file=log.jsonl").status == 1


def test_training_names_the_flag_that_settles_a_file_and_passes_it_on(whytree, name):
    Path("t.csv").write_text("amount;paid\n" + "1.250;yes\n2.750;no\n" * 10)
    command = ("train", name, "t.csv", "--target=paid", "-p", "pruning=none")
    refused = whytree(*command)
    assert (refused.status, "--decimal ," in refused.err) == (2, True)
    assert "amount <= 2000" in whytree(*command, "--decimal", ",").out


def test_a_version_that_only_guesses_says_so_first_and_when_it_is_promoted(whytree, name):
    rows = "".join(f"{n},{n // 4},{n % 2},{'ab'[n // 2 % 2]}\n" for n in range(80))
    Path("t.csv").write_text(f"week,holder,x,y\n{rows}")
    warning = "Warning: This model is no better than the constant guess"
    trained = whytree("train", name, "t.csv", "--target=y", "--time=week", "--group=holder")
    assert (trained.out.startswith(warning), "latest by 'week'" in trained.out) == (True, True)
    recipe = whytree("retrain", name, "--time=", "--json").json["recipe"]
    assert (recipe["time"], recipe["group"]) == (None, "holder")
    assert whytree("promote", name, 2, "--accept-new-inputs").out.startswith(warning)


def test_users_text_is_neither_markup_nor_a_command_to_the_terminal(whytree, name):
    Path("t.csv").write_text("[b]kind,y\n" + f"{HOSTILE},[/]\nplain,{HOSTILE}\n" * 10)
    runs = [
        whytree(*command, is_terminal=True)
        for command in (
            ("train", name, "t.csv", "--target=y", "-p", "pruning=none"),
            ("predict", name, "t.csv"),
            ("decisions", "list", f"--model={name}"),
            ("decisions", "list", f"--model={name}", "--json"),
            ("decisions", "export", f"--model={name}", "--format=csv"),
            ("export", name, "--format=sql"),
            ("train", name, "t.csv", f"--target={HOSTILE}"),
        )
    ]
    assert [run.status for run in runs] == [0] * 6 + [2]
    for run in runs:
        assert "[bold red]x[/nothing]" in run.out + run.err
        assert not re.search("\x1b]0|\x07|\x9b", run.out + run.err)


def test_each_kind_of_failure_has_its_status_and_one_line(whytree, working_api, name, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_PAUSE", 0)
    publish_model(working_api.service.db, name=name)
    issued = whytree("keys", "create", "desk", "--scope=predict", "--json").json
    nowhere = f"http://127.0.0.1:{free_port()}"
    for status, words, run in [
        (2, "no model named", whytree("versions", "absent")),
        (2, "none.csv: No such file", whytree("train", name, "none.csv", "--target=y")),
        (2, "Did you mean 'max_depth'", whytree("train", name, "x", "--target=y", "-pmax_dept=2")),
        (2, "must start with http", whytree("models", "--url=localhost:1")),
        (3, "scope", whytree("models", WHYTREE_KEY=issued["key"])),
        (3, "Set WHYTREE_KEY", whytree("models", WHYTREE_KEY="")),
        (4, f"No answer from {nowhere}", whytree("models", WHYTREE_URL=nowhere)),
        (4, f"No answer from {nowhere}", whytree("audit", "verify", "--url", nowhere)),
        (4, "No server is running", whytree("models", WHYTREE_URL="", WHYTREE_KEY="")),
        (4, "No server is running", whytree("models", "--data-dir=other")),
        (2, "no audit log in", whytree("audit", "verify", "--data-dir=other")),
    ]:
        (line,) = run.err.splitlines()
        assert (run.status, run.out, words in line) == (status, "", True), line
    assert json.loads(whytree("versions", "absent", "--json").err)["code"] == "model_not_found"
    assert whytree("keys", "revoke", issued["id"], "--json").json["revoked_at"]


def test_a_bug_is_not_taken_for_a_verdict(monkeypatch, capsys):
    monkeypatch.setattr(cli, "app", lambda **_: 1 / 0)
    with pytest.raises(SystemExit) as ending:
        cli.main()
    assert (ending.value.code, "ZeroDivisionError" in capsys.readouterr().err) == (5, True)


def test_a_closed_pipe_is_not_taken_for_finished_work():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, redirect_stdout(pipe), pytest.raises(SystemExit) as ending:
        write_atomically(None, [b"row"])
    assert ending.value.code == 141


def test_a_key_that_may_only_train_is_told_what_it_made(whytree, name):
    Path("t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 10)
    key = whytree("keys", "create", "trainer", "--scope=train").out.strip()
    run = whytree("train", name, "t.csv", "--target=y", WHYTREE_KEY=key)
    assert (run.status, run.out.startswith("Made version 1")) == (0, True)


def test_constraints_are_printed_with_their_cost(whytree, name):
    FRAME.select("duration", "age", "class").head(150).write_csv("t.csv")
    options = "--of-class=bad", "--raises=duration", "--lowers=age", "-p", "pruning=none"
    out = whytree("train", name, "t.csv", "--target=class", "-p", "max_depth=3", *options).out
    assert "A higher duration never lowers the probability that class is bad." in out
    assert "A higher age never raises" in out
    assert re.search("this model +without constraints", out)


def test_a_forest_regression_is_trained_and_scored_with_its_monitored_column(whytree, name):
    rows = "".join(f"{at % 7};{at % 7 * 3},5;1.{at:03},5\n" for at in range(60))
    Path("t.csv").write_text(f"size;price;income\n{rows}")
    options = ("--task=regression", "--algorithm=forest", "-pn_estimators=5", "--monitor=income")
    trained = whytree("train", name, "t.csv", "--target=price", *options)
    assert ("(forest)" in trained.out, "rmse" in trained.out) == (True, True), trained.err

    Path("new.csv").write_text("size;income\n2;1.059,5\n3;secret\n")
    assert whytree("predict", name, "new.csv", "-o", "out.csv").status == 0
    first = read("out.csv", ";")[0]
    found = whytree("decisions", "show", first["id"], "--json").json
    assert found["row"] == {"size": 2, "income": 1059.5}
    assert float(first["prediction"].replace(",", ".")) == found["prediction"]
    assert first["contributions"].startswith("size -")
    assert "size" in whytree("decisions", "show", first["id"]).out
    assert whytree("pruning-path", name).status == 2
