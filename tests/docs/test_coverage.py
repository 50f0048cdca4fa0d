"""Whatever a user can set, type or call is in the manual."""

import re
from pathlib import Path

import typer

from whytree import Client
from whytree.service.app import create_app
from whytree.service.cli import app
from whytree.service.infra.limits import GIB, MIB, Limits
from whytree.service.infra.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page.read_text() for page in ROOT.glob("docs/*.md")}
MANUAL = "\n".join(PAGES.values())


def commands(command=None, words=("whytree",)):
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*words, name))


def unnamed(path):
    return re.sub(r"\{[^}]*\}", "{}", path)


def test_every_setting_is_documented():
    names = [name for name in Settings.model_fields if name != "limits"]
    names = [f"WHYTREE_{name.upper()}" for name in (*names, "url", "key")]
    assert [name for name in names if not re.search(rf"\b{name}\b", MANUAL)] == []
    limits = PAGES["limits.md"].lower()
    assert [name for name in Limits.model_fields if not re.search(f"(`|__){name}`", limits)] == []


def test_every_command_and_option_is_documented():
    page = PAGES["command-line.md"]
    wanted = {name for name, _ in commands()} | {
        flag
        for _, command in commands()
        for option in command.params
        for flag in option.opts
        if flag.startswith("--") and not option.hidden
    }
    missing = [w for w in wanted if not re.search(rf"({w}|--no-{w[2:]})(?![\w-])", page)]
    assert sorted(missing) == []


def test_the_documented_routes_are_those_that_are_served(sqlite):
    with sqlite.database() as settings:
        paths = create_app(settings).api.openapi()["paths"]
    served = {f"{verb.upper()} {unnamed(path)}" for path, verbs in paths.items() for verb in verbs}
    assert set(re.findall(r"`([A-Z]+ /\S*)`", unnamed(PAGES["routes.md"]))) == served


def test_every_method_of_the_client_is_documented():
    public = [name for name in dir(Client) if not name.startswith("_")]
    assert [name for name in public if not re.search(rf"[`.]{name}\(", PAGES["client.md"])] == []


def test_every_link_between_pages_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_every_setting_is_documented_with_its_default():
    page = PAGES["operations.md"]
    for name, field in Settings.model_fields.items():
        (line,) = re.findall(rf"^\| `WHYTREE_{name.upper()}.*", page, re.MULTILINE)
        if isinstance(field.default, int | float):
            assert f"| {field.default:g} |" in line


def test_every_limit_is_documented_with_its_default():
    page = PAGES["limits.md"]
    for name, default in Limits():
        spellings = (f"{default:,}", f"{default / MIB:g} MiB", f"{default / GIB:g} GiB")
        assert any(f"| `{name}` | {spelling} |" in page for spelling in spellings), name
