"""Every `python` and `sh` block of the README and the docs runs against a real server.

A page's blocks run in order, in one folder. A block that cannot run here says `no-run` after its
language.
"""

import gc
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.support.api import working_server
from tests.support.credit import CSV, FRAME, POLICY, ROWS
from tests.support.databases import ADMIN_KEY
from whytree import Client, TreeClassifier
from whytree.service.client.discovery import announced

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```(python|sh|bash|shell)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PAGES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (blocks := BLOCK.findall(page.read_text()))
}
FROM_SCRATCH = (
    "README.md",
    "lending.md",
    "triage.md",
    "client.md",
    "command-line.md",
    "training.md",
)
LOCAL = re.compile(r"(localhost|127\.0\.0\.1):8000")
REACHES_OUT = re.compile(
    r"://(?!127\.0\.0\.1:8000|localhost:8000)|localhost:(?!8000)|\bwhytree (serve|demo|worker)\b"
    r"|^\s*(docker|pipx?|uvx?|git|make|apt(-get)?|pg_\w+|\.ci/run)\b|-m benchmarks",
    re.MULTILINE,
)
SHELL = """
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }
api() { curl "$URL/v1$1" -H "Authorization: Bearer $KEY" \\
        -H 'Content-Type: application/json' "${@:2}"; }
"""


def lay_out_files():
    files = {
        "loans.csv": CSV.decode(),
        "service/cli/demo_data/credit-g.csv": CSV.decode(),
        "new.csv": FRAME.head(20).drop("class").write_csv(),
        "applicant.json": json.dumps({"row": ROWS[1]}),
        "policy.json": json.dumps(POLICY),
        ".whytree/admin.key": ADMIN_KEY,
        ".shell": SHELL,
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def seed(client):
    """What most pages take for granted: a model with two versions, and a decision."""
    dataset = client.upload(CSV, "loans")
    client.wait(client.start_training("credit", dataset, target="class", policy=POLICY))
    client.promote("credit", client.prune("credit", leaves=4).version, "challenger")
    decision = client.predict("credit", ROWS[1], "application-1042")
    receipt = f"{decision.audit.seq}:{decision.audit.hash}"
    return {"DATASET": dataset.id, "ID": decision.id, "RECEIPT": receipt}


@pytest.fixture(scope="module")
def fitted():
    """Pickled, so that each page gets a copy of its own."""
    X, y = FRAME.drop("class"), FRAME["class"]
    tree = TreeClassifier(policy=POLICY).fit(X, y)
    return pickle.dumps({"X": X, "y": y, "tree": tree, "model": tree.model_})


def run_shell(block, variables):
    """Variables and functions are carried to the next block in a file."""
    script = f"set -ae -o pipefail\n. ./.shell\n{block}\n{{ declare -f; export -p; }} > .shell"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    ran = subprocess.run(
        ["bash", "-c", script],
        env=os.environ | variables | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    if ran.returncode:
        pytest.fail(f"{block}\n{ran.stdout[-600:]}\n{ran.stderr[-1500:]}")


# An example may leave its client open, as a script would.
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::whytree.WhytreeWarning")
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, fitted, sqlite, tmp_path, monkeypatch):
    blocks = [(language, textwrap.dedent(block)) for _, language, block in PAGES[page]]
    for _, block in blocks:
        if REACHES_OUT.search(block):
            pytest.fail(f"Mark this block as no-run:\n{block}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    lay_out_files()
    with (
        working_server(sqlite) as api,
        announced(Path(".whytree"), url := api.url),
        Client(url, ADMIN_KEY) as client,
    ):
        monkeypatch.setenv("WHYTREE_DATABASE_URL", str(api.service.settings.url))
        shutil.copy(api.service.settings.data_dir / "signing.key", ".whytree")
        variables = {"URL": url, "KEY": ADMIN_KEY} | ({} if page in FROM_SCRATCH else seed(client))
        names = pickle.loads(fitted) | {"url": url, "key": ADMIN_KEY}
        for language, block in blocks:
            block = LOCAL.sub(url.removeprefix("http://"), block)
            if language == "python":
                exec(compile(block, f"an example in {page}", "exec"), names)
            else:
                run_shell(block, variables)
        names.clear()
        gc.collect()
