"""The commands of `whytree audit` that sign the log, give evidence and answer the alarm."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from whytree.service.cli import display
from whytree.service.cli.errors import ExitStatus
from whytree.service.cli.options import Json, Output, Url, connect, names_a_server, with_client
from whytree.service.cli.output import write_atomically
from whytree.service.cli.serving import DataDir, existing_database, load_settings

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.signing.checkpoint import Checkpoint
    from whytree.service.signing.notes import PublicKey
    from whytree.service.signing.signer import Signer
    from whytree.service.signing.trust import Trust


def checkpoint(output: Output = None, url: Url = None, data_dir: DataDir = None) -> None:
    """Write a signed checkpoint of the log's head, to keep apart from the database."""
    if names_a_server(url, data_dir):
        with connect(url, data_dir) as client:
            note = client.checkpoint().note
    else:
        with _signer(data_dir) as signer:
            note = signer.vouch().note
    write_atomically(output, [note.encode()])


def key(
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Sign with a new key from now on.")
    ] = False,
    distrust_earlier: Annotated[
        bool, typer.Option("--distrust-earlier", help="With --rotate, if a key has leaked.")
    ] = False,
    data_dir: DataDir = None,
) -> None:
    """Print the public key that verifies the checkpoints of this data folder's servers."""
    if distrust_earlier and not rotate:
        raise typer.BadParameter("it goes with --rotate", param_hint="--distrust-earlier")
    trust = _servers_trust(data_dir)
    if rotate:
        trust.rotate(distrust_earlier)
    typer.echo(trust.signing_key().public)


@with_client
def evidence(
    client: "Client",
    decision_id: Annotated[str, typer.Argument(metavar="ID", help="The decision's id.")],
    output: Output = None,
) -> None:
    """Write one file that proves a decision, for `whytree audit verify --evidence`."""
    write_atomically(output, [client.evidence(decision_id)], private=True)


def alarm(url: Url = None, data_dir: DataDir = None, as_json: Json = False) -> None:
    """Show the failed checks that nobody has acknowledged. If any, the exit status is 1."""
    if names_a_server(url, data_dir):
        with connect(url, data_dir) as client:
            found = client.alarm()
    else:
        with _signer(data_dir) as signer:
            found = signer.alarm_state()
    lines = [f"Record {each.seq}: {each.reason}" for each in found.failures]
    if found.unsigned_because and all(found.unsigned_because != f.reason for f in found.failures):
        lines.append(found.unsigned_because)
    expected = f" --expected {found.failures[0].seq}" if found.failures else ""
    lines += [
        "If you know the cause, such as a restore or a failover, and accept the log as it is:",
        f"whytree audit acknowledge{expected} --reason TEXT",
    ]
    display.show(found, as_json, "\n".join(lines) if found.raised else "No alarm stands.")
    raise typer.Exit(ExitStatus.BAD_NEWS if found.raised else 0)


def acknowledge(
    reason: Annotated[str, typer.Option(help="What happened. It stays on the log for good.")],
    expected: Annotated[
        int | None, typer.Option(min=1, help="The record of the latest failure that you saw.")
    ] = None,
    url: Url = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Accept the log as it is now, as after a restore or a failover. This ends the alarm."""
    from pydantic import ValidationError

    from whytree.service.schemas.audit import Acknowledgement

    try:
        request = Acknowledgement(reason=reason, **({"expected": expected} if expected else {}))
    except ValidationError as error:
        first = error.errors()[0]
        raise typer.BadParameter(first["msg"], param_hint=f"--{first['loc'][0]}") from None
    if names_a_server(url, data_dir):
        with connect(url, data_dir) as client:
            signed = client.acknowledge(reason, expected)
    else:
        with _signer(data_dir) as signer:
            signed = signer.describe(signer.acknowledge(request, "system"))
    sentence = (
        f"Record {signed.seq} acknowledges the log as it is, and signing goes on from there.\n"
        "If records were lost, repeat any revocation, erasure or hold among them."
    )
    display.show(signed, as_json, sentence)


@contextmanager
def _signer(data_dir: Path | None) -> Iterator["Signer"]:
    from whytree.service.infra.columns import has_table
    from whytree.service.schemas.problem import Problem
    from whytree.service.signing.signer import Signer
    from whytree.service.signing.tables import checkpoints

    with existing_database(data_dir) as db:
        with db.read() as conn:
            if not has_table(conn, checkpoints):
                detail = "An earlier release wrote this database. Run `whytree migrate` first."
                raise Problem(409, "older_schema", detail)
        _servers_trust(data_dir)
        yield Signer(db, db.settings)


def _servers_trust(data_dir: Path | None) -> "Trust":
    """A key that a command made for itself would be one that no server trusts."""
    from whytree.service.schemas.problem import Problem
    from whytree.service.signing.trust import Trust

    trust = Trust(settings := load_settings(data_dir))
    if trust.existing_key() is None:
        remedy = "Run this where a server has run, or set WHYTREE_SIGNING_KEY."
        raise Problem(404, "no_signing_key", f"{settings.data_dir} has no signing key. {remedy}")
    return trust


def _text_in(path: Path) -> str:
    """As it was written, even if an editor or `jq -r` has changed its line ends."""
    return path.read_text("utf-8-sig", errors="replace").strip() + "\n"


def public_key_in(given: str) -> "PublicKey":
    """`given` is the key, or the name of a file that holds it."""
    from whytree.service.signing.notes import PublicKey

    try:
        return PublicKey.parse((_text_in(Path(given)) if Path(given).is_file() else given).strip())
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--public-key") from None


def trusted_keys(data_dir: Path | None, given: Sequence["PublicKey"]) -> set["PublicKey"]:
    """Those that are given, or else those of the settings and the data folder."""
    from whytree.service.signing.trust import Trust

    if not (keys := set(given) or Trust(load_settings(data_dir)).trusted_keys()):
        message = "give the key that `whytree audit key` prints on the server"
        raise typer.BadParameter(message, param_hint="--public-key")
    return keys


def is_signed_for(path: Path, data_dir: Path | None, given: Sequence["PublicKey"]) -> bool:
    """Whether to check a note that nobody named. One who gave a key expects it to be there."""
    from whytree.service.signing.notes import BadNote, UnknownSigner, verified_text
    from whytree.service.signing.trust import Trust

    try:
        if not given:
            verified_text(_text_in(path), Trust(load_settings(data_dir)).trusted_keys())
    except BadNote as error:
        return not isinstance(error, UnknownSigner)
    return True


def checkpoint_in(
    path: Path, data_dir: Path | None, given: Sequence["PublicKey"], as_json: bool
) -> "Checkpoint":
    return _verified(_text_in(path), trusted_keys(data_dir, given), str(path), as_json)


def checkpoints_of(client: "Client", keys: set["PublicKey"], as_json: bool) -> list["Checkpoint"]:
    """The server's present one. If it will not sign, its verification says why."""
    from whytree.service.client import ApiError

    try:
        note = client.checkpoint().note
    except ApiError as error:
        if error.code != "log_not_intact":
            raise
        return []
    return [_verified(note, keys, "the server", as_json)]


def _verified(note: str, keys: set["PublicKey"], source: str, as_json: bool) -> "Checkpoint":
    from whytree.service.schemas.audit import Verification
    from whytree.service.signing.checkpoint import Checkpoint
    from whytree.service.signing.notes import BadNote

    try:
        return Checkpoint.verified(note, keys)
    except BadNote as error:
        reason = f"The checkpoint from {source} is refused: {error}."
        _refute(Verification(ok=False, checked=0, reason=reason), as_json, reason)


def _refute(found: object, as_json: bool, sentence: str) -> NoReturn:
    display.show(found, as_json, sentence)
    raise typer.Exit(ExitStatus.BAD_NEWS)


def verify_evidence(path: Path, keys: set["PublicKey"], as_json: bool) -> None:
    from whytree.service.compliance.evidence import check

    found = check(_text_in(path).encode(), keys)
    if not (found.signed and found.signed_at and found.created_at):
        _refute(found, as_json, f"The evidence does NOT hold. {found.reason}")
    about = f" on {found.reference}" if found.reference else ""
    answer = found.prediction if found.decision is None else found.decision
    lines = [
        f"The evidence holds for the decision {found.decision_id}{about}.",
        f"Version {found.version} of {found.model} answered {answer} at "
        f"{found.created_at:%F %T} UTC, and answers the same now.",
        *(f"{o['actor']} overrode it to {o['decision']}: {o['reason']}" for o in found.overrides),
        *(f"{o['actor']} reported the outcome {o['value']}." for o in found.outcomes),
        *(
            f"Since then, {each['actor']} accepted a gap or a failure in the log, in record "
            f"{each['seq']}: {each['reason']}"
            for each in found.acknowledgements
        ),
        f"The server followed every link up to record {found.complete_to}, and left out nothing "
        f"about it. It signed record {found.signed.seq} at {found.signed_at:%F %T} UTC.",
    ]
    display.show(found, as_json, "\n".join(lines))
