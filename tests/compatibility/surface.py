"""Lists the public surface, one fact to a line. After adding to it: `python -m tests.compatibility.surface`."""

import inspect
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from pydantic import BaseModel

from rag_engine.app import create_app
from rag_engine.cli.main import app
from rag_engine.engine import Engine
from rag_engine.settings import Settings, load_settings
from rag_engine.testing import ScriptedModel

PINNED = Path(__file__).with_name("surface.txt")
COMPANIONS = dict.fromkeys(["drift", "resonance", "constitution", "scenes"], True)
EXPORTING = ["rag_engine", "rag_engine.testing"]
WHOLLY_PUBLIC = ["hooks", "turn", "errors", "trace", "dry_run", "rag_router"]
WHOLLY_PUBLIC += [f"policy.{name}" for name in ("schemas", "reading", "decision", "reply", "conversation")]


def surface(engine):
    lines = [f"setting {name.upper()}" for name in Settings.model_fields]
    lines += commands("rag-engine", typer.main.get_group(app))
    for group in engine.policies.registrations("register_commands").values():
        lines += commands(f"rag-engine {group.info.name}", typer.main.get_group(group))
    lines += routes(create_app(engine=engine).openapi())
    for module in map(import_module, EXPORTING):
        lines += [
            line for name in module.__all__ for line in python(f"{module.__name__}.{name}", getattr(module, name))
        ]
    for module in (import_module(f"rag_engine.{name}") for name in WHOLLY_PUBLIC):
        for name, member in vars(module).items():
            if getattr(member, "__module__", None) == module.__name__ and not name.startswith("_"):
                lines += python(f"{module.__name__}.{name}", member)
    return set(lines)


def commands(name, command):
    arguments = [each.name.upper() for each in command.params if each.param_type_name == "argument"]
    yield " ".join(["command", name, *arguments])
    yield from (f"command {name} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))
    for child, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {child}", subcommand)


def routes(spec):
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            route = f"route {method.upper()} {path}"
            yield route
            yield from (f"{route} {p['in']}:{p['name']}" for p in operation.get("parameters", ()) if p["in"] != "path")
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            for reference in (each["$ref"] for each in body.get("anyOf", [body]) if "$ref" in each):
                fields = spec["components"]["schemas"][reference.rpartition("/")[2]].get("properties", ())
                yield from (f"{route} body:{field}" for field in fields)


def python(name, member):
    yield f"python {name}"
    if inspect.isfunction(member):
        for position, each in enumerate(inspect.signature(member).parameters.values()):
            yield f"python {name}({each.name if each.kind >= each.KEYWORD_ONLY else f'{position}:{each.name}'})"
    elif inspect.isclass(member):
        is_model = issubclass(member, BaseModel)
        fields = member.model_fields if is_model else getattr(member, "__members__", inspect.get_annotations(member))
        yield from (f"python {name}.{field}" for field in fields)
        for attribute, value in vars(member).items():
            public = not attribute.startswith("_") or (attribute == "__init__" and inspect.isfunction(value))
            if public and (inspect.isfunction(value) or isinstance(value, property)) and "no_init" not in repr(value):
                yield from python(f"{name}.{attribute}", value)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        with Engine(load_settings(rag_data_dir=folder), model=ScriptedModel(), plugins=COMPANIONS) as running:
            current = surface(running)
        # Lines are only ever added, so running this cannot hide a break.
        earlier = PINNED.read_text().splitlines() if PINNED.exists() else []
        PINNED.write_text("".join(f"{line}\n" for line in sorted({*earlier, *current})))
