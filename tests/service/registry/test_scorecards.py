"""A scorecard through the service: trained once, and then used as a lender would."""

import csv
import io
import re

import pytest

from tests.core.cards import card
from tests.service.cli.running import run_whytree
from tests.service.console.browsing import Visitor
from tests.support.api import body_of, refusal
from tests.support.credit import FRAME, POLICY, ROWS, publish_model

URL, CONSOLE = "/v1/models/card", "/console/models/card"


@pytest.fixture(scope="module")
def api(sqlite_api):
    params = {"algorithm": "scorecard", "max_splits": 8, "pruning": "none"}
    dataset = sqlite_api.upload(FRAME[:250])
    sqlite_api.train("card", dataset_id=dataset, target="class", params=params, policy=POLICY)
    return sqlite_api


@pytest.fixture(scope="module")
def answers(api):
    return body_of(api.post(f"{URL}/predict/batch", json={"rows": ROWS[:400]}))["results"]


@pytest.fixture(scope="module")
def declined(answers):
    return next(answer for answer in answers if answer["decision"] == "decline")


@pytest.fixture
def visitor(api):
    with Visitor(api) as client:
        client.sign_in()
        yield client


def test_a_decision_is_explained_and_its_replay_compares_the_points(api, declined):
    path = f"/v1/decisions/{declined['id']}"
    explained = body_of(api.get(f"{path}/explain"))
    assert f"came to {declined['points']['total']} points" in explained["account"]
    assert explained["counterfactuals"]
    assert body_of(api.post(f"{path}/replay", json={}))["matches"]
    smaller = run_whytree(api, "prune", "card", "--splits", 2, "--json").json["version"]
    replayed = body_of(api.post(f"{path}/replay", json={"version": smaller}))
    assert "points" in replayed["differences"]
    rules = body_of(api.get(f"{URL}/compare", params={"candidate": smaller}))["rules"]
    assert any(rule.startswith("if checking_status") for rule in rules["removed"])


def test_cutoffs_in_points_make_bands_that_part_the_totals_exactly_there(api, answers):
    totals = sorted(answer["points"]["total"] for answer in answers)
    review, approve = totals[100], totals[250]
    options = "--points", approve, "--review-points", review
    version = run_whytree(api, "cutoffs", "card", *options, "--save", "--json").json["version"]
    document = body_of(api.get(f"{URL}/versions/{version}/export?format=json"))
    bands = [(each["decision"], each["low"]) for each in document["decisions"]]
    assert bands[1:] == [("review", review), ("approve", approve)]
    assert f"a total of {approve} or more" in run_whytree(api, "cutoffs", "card", *options).out

    table = body_of(api.get(f"{URL}/versions/1/cutoffs"))
    assert table["points_are"] == "at least"
    for entry, answer in ((e, a) for e in table["entries"] for a in answers[:40]):
        is_within = answer["probabilities"]["bad"] <= entry["up_to"]
        assert is_within == (answer["points"]["total"] >= entry["points"])


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("points=5000", "must part the card's totals"),
        ("review_points=520", "Give points"),
        ("points=520&approval_rate=0.5", "with no rate"),
        ("points=510&review_points=530", "a worse total"),
    ],
)
def test_cutoffs_that_make_no_sense_are_refused(api, query, words):
    problem = refusal(api.get(f"{URL}/versions/1/cutoffs?{query}"), 422, "invalid_parameter")
    assert words in problem["detail"]


def test_the_total_is_in_every_flat_form_of_an_answer(api, answers, tmp_path):
    total = answers[0]["points"]["total"]
    exported = api.get("/v1/decisions/export", params={"model": "card", "format": "csv"}).text
    assert next(csv.DictReader(io.StringIO(exported)))["points"] == str(total)
    FRAME[:1].write_csv(tmp_path / "new.csv")
    ran = run_whytree(api, "predict", "card", tmp_path / "new.csv", "--version", 1)
    (scored,) = csv.DictReader(io.StringIO(ran.out))
    assert (scored["points"], scored["path"][:4]) == (str(total), "base")
    inputs = [
        {"name": name, "shape": [1], "datatype": "BYTES", "data": [str(value)]}
        for name, value in ROWS[0].items()
    ]
    request = {"inputs": inputs, "outputs": [{"name": "total"}]}
    (output,) = body_of(api.post("/v2/models/card/versions/1/infer", json=request))["outputs"]
    assert (output["datatype"], output["data"]) == ("INT64", [total])


def test_the_console_lights_lines_that_add_up(api, visitor, declined):
    def lit(page):
        cells = page.response.text.split('<tr class="lit"')[1:]
        texts = (cell.split("</tr>")[0].split(">")[-2].removesuffix("</td") for cell in cells)
        return [int(text) for text in texts if text]

    tried = visitor.submit(visitor.open(f"{CONSOLE}/try?decision={declined['id']}"), "/try")
    for page in (tried, visitor.open(f"/console/decisions/{declined['id']}")):
        *parts, total = lit(page)
        assert sum(parts) == total == declined["points"]["total"]
    assert not lit(visitor.open(CONSOLE))
    assert "each 20 more doubles them" in api.get(f"{URL}/versions/1/dossier").text


def test_the_console_prunes_a_card_and_cuts_it_in_points(api, visitor):
    assert "The card at 0 splits" in visitor.open(f"{CONSOLE}/pruning?step=0").text
    assert "3 splits" in visitor.submit(visitor.open(f"{CONSOLE}/pruning?step=3"), "/pruning").text
    page = visitor.open(f"{CONSOLE}/cutoffs?points=520")
    assert "520 or more" in page.text
    saved = visitor.submit(page, "/cutoffs").response.url.params["version"]
    assert "520 or more" in visitor.open(f"{CONSOLE}?version={saved}").text


def test_a_cards_size_is_given_in_splits(api, visitor):
    pruned = run_whytree(api, "prune", "card", "--splits", 1).out
    assert "of card has 1 split." in pruned
    compared = run_whytree(
        api, "compare", "card", pruned.split("promote card ")[1].strip(), "--base", 1
    )
    job = body_of(api.get(f"{URL}/versions/1"))["job_id"]
    pages = [visitor.get(path).text for path in (f"{CONSOLE}/versions", f"/console/jobs/{job}")]
    for text in *pages, run_whytree(api, "versions", "card").out:
        assert "8 splits" in text
    assert re.search(r"^splits +8 +1$", compared.out, re.MULTILINE)
    assert "leaves" not in compared.out.lower()


def test_a_tree_is_compared_with_a_card(api):
    version = publish_model(api.service.db, name="card")
    assert body_of(api.get(f"{URL}/compare", params={"candidate": version}))["rules"]["added"]


def test_monitoring_finds_a_shift_in_the_totals(api, visitor, answers):
    def drift(splits, rows):
        made = body_of(api.post(f"{URL}/versions/1/prune", json={"splits": splits}), 201)
        asked = {"version": made["version"]}
        body_of(api.post(f"{URL}/predict/batch", json={"rows": rows, **asked}))
        assert "By total" in visitor.open(f"{CONSOLE}/monitoring?version={made['version']}").text
        report = body_of(api.get(f"{URL}/monitoring", params=asked))
        assert sum(each["decisions"] for each in report["totals"]) == len(rows)
        return report["total_drift"]

    assert drift(5, ROWS[:250])["psi"] == pytest.approx(0)
    risky = [row for row, a in zip(ROWS, answers, strict=False) if a["decision"] != "approve"]
    assert drift(6, risky)["status"] == "shifted"
    assert "Totals: " in run_whytree(api, "monitor", "card").out


def test_a_reviewer_who_may_not_read_the_model_sees_only_the_rows_lines(api, answers):
    case = next(answer for answer in answers if answer["decision"] == "review")
    with Visitor(api) as reviewer:
        reviewer.sign_in(api.key("review"))
        text = reviewer.open(f"/console/decisions/{case['id']}").response.text
    shown = text.split('class="scorecard')[1].split("</section>")[0]
    assert shown.count("<td>") == shown.count('<tr class="lit"') > 2


@pytest.mark.parametrize("classes", [0, 3])
def test_a_regression_and_several_classes_have_every_page(api, visitor, name, classes):
    model, rows = card(classes, "bands")
    publish_model(api.service.db, model, name)
    decision = body_of(api.post(f"/v1/models/{name}/predict", json={"row": rows[0]}))
    assert "the lit lines together" in visitor.open(f"/console/decisions/{decision['id']}").text
    for tab in ("", "/pruning", "/dossier"):
        assert "every row" in visitor.open(f"/console/models/{name}{tab}").text
    assert body_of(api.get(f"/v1/models/{name}/monitoring"))["decisions"] == 1
