"""What `whytree demo` does once its server is up. It uses only the public API."""

import csv
import json
import os
import shlex
import signal
import threading
import time
from contextlib import suppress
from importlib.resources import files
from typing import Any

import httpx
import typer

from whytree.service.auth.bootstrap import key_path
from whytree.service.cli.errors import explain
from whytree.service.client import Client
from whytree.service.client.discovery import admin_key
from whytree.service.infra.settings import Settings
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Version

MODEL = "credit"
TABLE = files("whytree.service.cli") / "demo_data" / "credit-g.csv"
APPLICANT_LINE = 1  # of the table's rows, from 0

REASONS = {  # by feature: the direction that a text is written for, and the text
    "checking_status": ("category", "Balance of the checking account"),
    "duration": ("high", "Loan too long"),
    "credit_history": ("category", "Record of past credit"),
    "credit_amount": ("high", "Loan too large"),
    "monthly_payment": ("high", "Monthly payment too high"),
    "savings_status": ("category", "Amount of savings"),
    "purpose": ("category", "Purpose of the loan"),
    "employment": ("category", "Time in current employment"),
}
TRAINING: dict[str, Any] = {
    "target": "class",
    # A lender may not decide by these, but should know how each group fares.
    "monitor": ["personal_status", "foreign_worker", "age"],
    "derive": {"monthly_payment": "credit_amount / duration"},
    "params": {"monotone": {"of_class": "bad", "raises": ["credit_amount"]}},
    "policy": {
        "adverse_class": "bad",
        "bands": [
            {"up_to": 0.2, "decision": "approve"},
            {"up_to": 0.5, "decision": "review"},
            {"decision": "decline"},
        ],
        "rules": [
            {
                "name": "large",
                "when": [{"feature": "credit_amount", "operator": ">", "operand": 10_000}],
                "if_decision": ["approve"],
                "decision": "review",
                "text": "A person approves every loan over 10,000",
            }
        ],
        "reason_codes": {
            feature: {direction: {"code": f"R{number:02}", "text": text}}
            for number, (feature, (direction, text)) in enumerate(REASONS.items(), start=1)
        },
        "fixed_features": ["credit_history"],
    },
}


def start_demo(settings: Settings, url: str) -> threading.Event:
    """Run beside the server. A failure sets the returned event, and stops the server."""
    failed = threading.Event()

    def run() -> None:
        try:
            _run_demo(settings, url)
        except Exception as error:
            typer.echo(f"Error: {explain(error) or repr(error)}", err=True)
            failed.set()
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=run, daemon=True).start()
    return failed


def _run_demo(settings: Settings, url: str) -> None:
    _wait_until_ready(url)
    with Client(url, admin_key(settings.data_dir) or "unknown") as client:
        version = _live_version(client)
        body: dict[str, Any] = {"row": _applicant(version), "reference": "demo-applicant"}
        decision = client.predict(MODEL, **body)
    typer.echo(_described(version, decision.model_dump()))
    key = "$WHYTREE_ADMIN_KEY"
    if settings.admin_key is None:
        key = f"$(cat {shlex.quote(str(key_path(settings.data_dir).resolve()))})"
    typer.echo(
        "\nTry it from another terminal:\n\n"
        f'curl -s {url}/v1/models/{MODEL}/predict -H "Authorization: Bearer {key}" '
        f"-H 'Content-Type: application/json' -d {shlex.quote(json.dumps(body))}\n\n"
        f"Every route is described at {url}/docs. Press Ctrl-C to stop."
    )


def _wait_until_ready(url: str) -> None:
    with httpx.Client(trust_env=False, timeout=None) as client:
        while True:
            with suppress(httpx.TransportError):
                client.get(f"{url}/readyz")
                return
            time.sleep(0.1)


def _live_version(client: Client) -> Version:
    try:
        return client.version(MODEL)
    except Problem as problem:
        if problem.code != "model_not_found":
            raise
    typer.echo("\nTraining on the German credit table (Hans Hofmann, UCI; CC BY 4.0).")
    typer.echo("The first training on a machine also compiles the learner, which takes a while.")
    return client.train(MODEL, TABLE.read_bytes(), **TRAINING)


def _applicant(version: Version) -> dict[str, Any]:
    line = list(csv.DictReader(TABLE.read_text(encoding="utf-8").splitlines()))[APPLICANT_LINE]
    inputs = [feature.name for feature in version.features]
    if not set(inputs) <= line.keys():
        detail = "This data folder has another model named 'credit'. Give the demo a --data-dir."
        raise Problem(409, "demo_failed", detail)
    row = {name: line[name] for name in (*inputs, *version.recipe.monitor) if name in line}
    return {name: int(text) if text.isdigit() else text for name, text in row.items()}


def _described(version: Version, answer: dict[str, Any]) -> str:
    leaf, receipt = answer["leaf"], answer["audit"]
    lines = [
        f"\nVersion {version.version} of 'credit' is live, with {version.leaves} leaves.",
        *(f"  Ratio: {each.name} is {each.formula}." for each in version.derived),
        *(f"  Constraint: {text}" for text in version.constraints),
        *(f"  Rule: {rule.text}." for rule in (version.policy.rules if version.policy else ())),
        "",
        typer.style(f"Decision: {answer['decision']}", bold=True),
        f"  The chance of a bad loan is {answer['probabilities']['bad']:.0%}. Of "
        f"{leaf['samples']:g} past applicants like this one, {leaf['counts']['bad']:g} were bad.",
        "Path:",
        *(f"  {step['text']}  (this applicant: {step['value']})" for step in answer["path"]),
        "Reasons:",
        *(f"  {reason['code'] or '-'}  {reason['text']}" for reason in answer["reasons"]),
        f"On record as {answer['id']}, entry {receipt['seq']} of the audit log.",
    ]
    return "\n".join(lines)
