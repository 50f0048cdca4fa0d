"""`whytree predict` on awkward files. Chunks are made tiny, so that each file has many."""

import csv
import gzip
import io
import json
import signal
from datetime import date, timedelta
from pathlib import Path

import polars as pl
import pytest

from tests.service.reading.files import parquet, workbook
from tests.support.databases import ADMIN_KEY
from whytree import Client, NoAnswerError, TreeClassifier
from whytree.service.cli import predict_input, predict_output
from whytree.service.datasets.reading import chunked, delimited

TABLE = pl.DataFrame(
    {
        "amount": [500.5 + 100 * at for at in range(40)],
        "zip": ["007", "7", "NA", "010"] * 10,
        "opened": [date(2024, 1, 1) + timedelta(days=9 * at) for at in range(40)],
    }
)
HEADER = "amount,zip,opened\n"


@pytest.fixture(autouse=True)
def _tiny_chunks(monkeypatch):
    monkeypatch.setattr(delimited, "FIRST_CHUNK_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 100)
    monkeypatch.setattr(chunked, "CHUNK_ROWS", 3)
    monkeypatch.setattr(predict_input, "BATCH_ROWS", 4)


@pytest.fixture(scope="module")
def tree():
    return TreeClassifier(pruning="none").fit(TABLE, ["low"] * 20 + ["high"] * 20)


@pytest.fixture
def client(working_api, tree, name):
    with Client(working_api.url, ADMIN_KEY) as client:
        client.publish(name, tree)
        yield client


@pytest.fixture
def predict(whytree, client, name):
    def run(text, *options):
        if text is not None:
            Path("in").write_text(text)
        return whytree("predict", name, "in", *options)

    return run


@pytest.fixture
def recorded(client, name):
    return lambda: [found.row for found in client.decisions(model=name, order="oldest")]


def rows_of(run, separator=","):
    return list(csv.DictReader(io.StringIO(run.out, newline=""), delimiter=separator))


WRITERS = {
    "csv": TABLE.write_csv,
    "gzip": lambda path: Path(path).write_bytes(gzip.compress(TABLE.write_csv().encode())),
    "german": lambda path: TABLE.write_csv(
        path, separator=";", decimal_comma=True, date_format="%d.%m.%Y"
    ),
    "parquet": TABLE.cast({"amount": pl.Float32, "zip": pl.Categorical}).write_parquet,
    "json": TABLE.write_json,
    "jsonl": TABLE.write_ndjson,
    "xlsx": lambda path: (
        TABLE.write_excel(file := io.BytesIO()),
        Path(path).write_bytes(file.getvalue()),
    ),
    "respelled": TABLE.select("opened", "zip", AMOUNT="amount").write_csv,
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_sends_the_same_rows(predict, recorded, tree, form):
    WRITERS[form]("in")
    assert predict(None, "-o", "out.parquet").status == 0
    assert recorded() == json.loads(TABLE.write_json())
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == tree.predict(TABLE).tolist()


def test_the_last_row_settles_how_the_first_are_read(predict, recorded):
    run = predict("amount;zip;opened\n" + "1.250;7;01/02/2024\n" * 20 + "2,5;7;31/12/2024\n")
    assert recorded()[:20] == [{"amount": 1250, "zip": "7", "opened": "2024-02-01"}] * 20
    first = rows_of(run, ";")[0]
    assert (first["amount"], first["opened"]) == ("1.250", "01/02/2024")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER + "1,7,01/02/2024\n" * 20, "--date-order dmy"),
        (HEADER + "1,7,31/01/2024\n" * 21 + "1,7,01/31/2024\n" * 21, "written another way"),
        (HEADER + "5%,7,2024-01-01\n" * 21 + "5,7,2024-01-01\n" * 21, "in one unit"),
        (HEADER + "1,7,2024-01-01\n" * 20 + "1,7,2024-01-01,9\n", "line 22 has 4 fields"),
        (HEADER + "1,7,2024-01-01\n" * 20 + "20,Total,\n", "--skip-lines 22"),
        ("amuont,zip,opened\n1,7,2024-01-01\n", "Did you mean 'amuont'"),
        (HEADER, "empty"),
    ],
)
def test_a_file_that_cannot_be_read_records_nothing(predict, recorded, text, words):
    Path("out.csv").write_text("good")
    run = predict(text, "-o", "out.csv")
    assert (run.status, words in run.err, recorded()) == (2, True, []), run.err
    assert {path.name for path in Path().iterdir()} == {"in", "out.csv"}
    assert Path("out.csv").read_text() == "good"


# Runs of empty rows come first, and span whole chunks.
GAPPY = pl.concat([TABLE.clear(1), TABLE[:2], TABLE.clear(80), TABLE[30:33]])
GAPPY_FILES = {
    "csv": GAPPY.write_csv().encode(),
    "csv that a spreadsheet padded": GAPPY.write_csv().encode() + b",,\n" * 80 + b"\n",
    "tsv": GAPPY.write_csv(separator="\t").encode(),
    "json": GAPPY.write_json().encode(),
    "jsonl": GAPPY.write_ndjson().encode(),
    "jsonl without keys": GAPPY.write_ndjson()
    .replace('"amount":null,"zip":null,"opened":null', "")
    .encode(),
    "xlsx": workbook(one=[GAPPY.columns, *GAPPY.cast({"opened": pl.String}).rows()]),
    "parquet": parquet(GAPPY),
}


@pytest.mark.parametrize("form", GAPPY_FILES)
def test_a_row_of_empty_cells_is_decided_in_its_place(predict, recorded, monkeypatch, form):
    monkeypatch.setattr(predict_input, "BATCH_ROWS", 1000)
    monkeypatch.setattr(chunked, "CHUNK_ROWS", 30)
    Path("in").write_bytes(GAPPY_FILES[form])
    run = predict(None)
    assert (run.status, "has only empty cells" in run.err) == (0, True), run.err
    assert recorded() == json.loads(GAPPY.write_json())
    rows = rows_of(run, "\t" if form == "tsv" else ",")
    assert [row["zip"] or None for row in rows] == GAPPY["zip"].to_list()
    expected = ["review", "low", "low", *["review"] * 80, "high", "high", "high"]
    assert [row["decision"] for row in rows] == expected


def test_an_empty_line_keeps_its_place_and_is_not_decided(predict, recorded):
    run = predict(HEADER + '\n1,"7\n7",2024-01-01\n' + "\n" * 120 + "9000,7,2024-01-01\n\n\n")
    assert (run.status, "Decided 2 of 2 rows" in run.err) == (0, True), run.err
    assert "Line 2 is empty" in run.err
    assert [row["prediction"] for row in rows_of(run)] == ["", "low", *[""] * 120, "high"]
    assert [row["amount"] for row in recorded()] == [1, 9000]


def test_in_a_file_of_one_column_an_empty_line_is_a_missing_value(whytree, client, name):
    tree = TreeClassifier(pruning="none").fit(pl.DataFrame({"x": [1, 2, None]}), ["a", "a", "b"])
    client.publish(f"{name}-x", tree)
    Path("in").write_text("x\n1\n\n2\n")
    run = whytree("predict", f"{name}-x", "in")
    assert [row["prediction"] for row in rows_of(run)] == ["a", "b", "a"]


@pytest.mark.parametrize(("form", "line"), [("csv", 3), ("xlsx", 3), ("jsonl", 2), ("parquet", 2)])
def test_a_skipped_line_is_not_decided(predict, recorded, monkeypatch, form, line):
    monkeypatch.setattr(chunked, "CHUNK_ROWS", 1000)
    WRITERS[form]("in")
    assert predict(None, "--skip-lines", line).status == 0
    assert [row["amount"] for row in recorded()[:2]] == [500.5, 700.5]


def test_a_column_that_a_wrong_code_page_hides_is_put_down_to_it(predict, recorded):
    Path("in").write_bytes(
        TABLE.with_columns(pl.col("zip").alias("имя")).write_csv().encode("cp1251")
    )
    run = predict(None, "--reference", "имя")
    assert (run.status, "give its --encoding" in run.err, recorded()) == (2, True, [])


def test_an_empty_name_is_not_taken_for_no_reference(predict, recorded):
    assert (predict(TABLE.write_csv(), "--reference", "").status, recorded()) == (2, [])


def test_a_bad_cell_costs_only_its_row(predict, client, recorded, name):
    amounts = ["50000%", "abc", "70000%", "5", "n/a", "90000%"]
    run = predict(HEADER + "".join(f"{amount},7,2024-01-01\n" for amount in amounts))
    assert (run.status, "Line 3: 'amount' must be a number" in run.err) == (1, True), run.err
    assert [row["amount"] for row in rows_of(run)] == amounts
    assert [bool(row["error"]) for row in rows_of(run)] == [0, 1, 0, 1, 0, 0]
    assert [row["amount"] for row in recorded()] == [500, 700, None, 900]
    (refusal,) = client.events(model=name, kind="refusal")
    assert refusal.content["row"]["amount"] == "abc"


def test_cells_are_kept_and_none_can_run_as_a_formula(predict, recorded):
    kept = ["-5", "-1,250.50", "-1e-3", "-7%", "007", 'a, "b"\nc', "x ", "a=b"]
    guarded = ["=1+1", "+49 30 1234", "-2+3", "@SUM(A1)", "\t=cmd|' /C calc'!A0", "-A1", "-1-1"]
    notes = pl.DataFrame({"=note": kept + guarded, "Decision": "mine"})
    run = predict(TABLE.head(len(notes)).hstack(notes).write_csv())
    assert [row["'=note"] for row in rows_of(run)] == kept + [f"'{cell}" for cell in guarded]
    assert {(r["Decision"], r["whytree_decision"]) for r in rows_of(run)} == {("mine", "low")}
    assert set(recorded()[0]) == set(TABLE.columns)
    lines = predict(None, "--json").out.splitlines()
    assert [json.loads(line)["=note"] for line in lines] == kept + guarded


def test_a_broken_run_keeps_the_old_output_and_resumes(
    predict, whytree, client, name, recorded, monkeypatch
):
    real, sent = Client.request, []

    def losing_the_third_answer(client, method, path, *arguments, **how):
        response = real(client, method, path, *arguments, **how)
        sent.append(path)
        if path.endswith("/batch") and sent.count(path) == 3:
            raise NoAnswerError("Gone.")
        return response

    monkeypatch.setattr(Client, "request", losing_the_third_answer)
    Path("out.csv").write_text("good")
    broken = predict(TABLE.write_csv(), "-o", "out.csv")
    assert (broken.status, Path("out.csv").read_text()) == (4, "good")
    run = broken.err.split("--resume ")[1].split()[0]
    for mistyped in (run[1:], run[:-1], ""):
        assert predict(None, "--resume", mistyped).status == 2
    colleague = client.create_key("colleague", ["predict", "read"]).key
    assert whytree("predict", name, "in", "--resume", run, WHYTREE_KEY=colleague).status == 2
    assert predict(None, "-o", "out.csv", "--resume", run).status == 0
    assert len(recorded()) == pl.read_csv("out.csv")["id"].n_unique() == len(TABLE)


def test_a_terminated_run_leaves_no_rows_behind(predict, monkeypatch):
    monkeypatch.setattr(
        predict_output.ResultWriter, "add", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    run = predict(TABLE.write_csv(), "-o", "out.csv")
    assert (run.status, "--resume" in run.err, [*Path().iterdir()]) == (143, True, [Path("in")])


@pytest.mark.parametrize("output", ["in", "out.xlsx", "absent/out.csv"])
def test_an_output_that_will_not_do_is_found_before_anything_is_recorded(predict, recorded, output):
    assert (predict(TABLE.write_csv(), "-o", output).status, recorded()) == (2, [])
