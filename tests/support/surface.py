"""The public surface as lines of text: routes, flags, and Python's names and arguments."""

import inspect

import click

import latentfit
import latentfit.figures
import latentfit.testing
from latentfit_api import Client
from latentfit_api.cli import main


def routes(app):
    document = app.openapi()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"route {method} {path}"
            for parameter in operation.get("parameters", []):
                yield f"route {method} {path} {parameter['name']}"
            for content in operation.get("requestBody", {}).get("content", {}).values():
                for name in _fields(content["schema"], document):
                    yield f"route {method} {path} takes {name}"
            for status, answer in operation["responses"].items():
                for content in answer.get("content", {}).values() if status < "300" else ():
                    for name in _fields(content.get("schema", {}), document):
                        yield f"route {method} {path} gives {name}"


def _fields(schema, document, depth=2):
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for inner in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")):
        yield from _fields(inner, document, depth) if inner else ()
    for name, inner in schema.get("properties", {}).items() if depth else ():
        yield name
        yield from (f"{name}.{below}" for below in _fields(inner, document, depth - 1))


def flags(command=main, path="latentfit"):
    yield f"command {path}"
    for parameter in command.params:
        yield from (f"command {path} {flag}" for flag in parameter.opts + parameter.secondary_opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from flags(command.get_command(context, name), f"{path} {name}")


def python_names():
    for module in (latentfit, latentfit.figures, latentfit.testing):
        for name in module.__all__:
            yield from _callable(f"{module.__name__}.{name}", getattr(module, name))
    promised = {
        Client: [name for name in vars(Client) if not name.startswith("_")],
        latentfit.Result: [
            "fits",
            "comparison",
            "table",
            "table_names",
            "select",
            "save",
            "report",
        ],
        latentfit.Model: [name for name in vars(latentfit.Model) if not name.startswith("_")],
        latentfit.Series: [name for name in vars(latentfit.Series) if not name.startswith("_")],
    }
    yield from _callable("Client", Client)
    for owner, names in promised.items():
        for name in names:
            yield from _callable(f"{owner.__name__}.{name}", getattr(owner, name))


def _callable(name, value):
    yield f"python {name}"
    # Users are handed these, and never build them.
    if callable(value) and name not in ("latentfit.Result", "latentfit.LatentfitError"):
        for place, (argument, parameter) in enumerate(inspect.signature(value).parameters.items()):
            positional = parameter.kind is parameter.POSITIONAL_OR_KEYWORD
            yield f"python {name} {argument}" + (f" at {place}" if positional else "")
