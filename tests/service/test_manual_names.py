"""Every command, flag, route and Python name that the manual shows exists.

tests/acceptance/test_manual.py runs its examples.
"""

import re
from operator import attrgetter
from pathlib import Path

import click

import latentfit
import latentfit.testing
from latentfit_api import Client
from latentfit_api.cli import main

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
MANUAL = "\n".join(PAGES.values())
DOCKERS_FLAGS = {"--scale"}


def shown(pattern, text=MANUAL):
    found = set(re.findall(pattern, text, re.MULTILINE))
    assert found, pattern
    return found


def flags_of(command):
    own = {flag for each in command.params for flag in each.opts + each.secondary_opts}
    return own.union(["--help"], *map(flags_of, commands_of(command).values()))


def commands_of(command):
    context = click.Context(command)
    names = command.list_commands(context) if isinstance(command, click.Group) else ()
    return {name: command.get_command(context, name) for name in names}


def test_each_command_takes_the_flags_that_it_is_shown_with():
    commands = commands_of(main)
    lines = shown(r"(?:^|`)latentfit ([a-z]+) ([^`\n]*--[^`\n]*)", MANUAL.replace("\\\n", " "))
    for name, rest in lines:
        assert set(re.findall(r"--[a-z-]+", rest)) <= flags_of(commands[name]), (name, rest)
    assert shown(r"`(--[a-z-]+)") - flags_of(main) <= DOCKERS_FLAGS


def test_each_route_exists(site):
    def general(path):
        return re.sub(r"{\w+}", "{}", path)

    routes = {
        (method.upper(), general(path).removeprefix("/api/v1"))
        for path, operations in site.app.openapi()["paths"].items()
        for method in operations
    }
    wanted = shown(r"`(GET|POST|PUT|PATCH|DELETE) (/(?:jobs|datasets|models|simulations)[\w/{}]*)`")
    assert {(method, general(path)) for method, path in wanted} - routes == set()


def test_each_python_name_exists():
    page = PAGES["python.md"]
    for name in shown(r"\blatentfit\.([\w.]+)\(") | shown(r"^\| `(\w+)\(", page):
        assert attrgetter(name)(latentfit)
    for name in shown(r"\bclient\.(\w+)\("):
        assert hasattr(Client, name), name
    for name in shown(r"\b(check_[a-z]+)\b", PAGES["own-models.md"]):
        assert hasattr(latentfit.testing, name), name
