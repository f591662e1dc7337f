"""What this version offers, read from the code as one promise a line. A later version may only add lines."""

import inspect
import json
from dataclasses import fields, is_dataclass
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from msgspec import inspect as shapes

import llmdyno
from llmdyno import settings
from llmdyno.alerts.config import Config
from llmdyno.analysis.causes.advice import TO_TRY
from llmdyno.api.app import make_app
from llmdyno.api.guard import Access
from llmdyno.api.service import Service
from llmdyno.cli.reference import commands
from llmdyno.cli.settings_reference import VARIABLES
from llmdyno.records.schema import TABLES, schema
from llmdyno.tasks.local_cluster import DaemonStatus
from llmdyno.tasks.prepare.preparing import Bucket, Report
from llmdyno.tasks.sweep.schema import json_schema
from llmdyno.tasks.watch.saved import State
from llmdyno.warehouse.duck import Warehouse
from llmdyno.warehouse.views import VIEWS

# Beside `llmdyno.__all__`, what the docs tell users to import.
DOCUMENTED = [
    "llmdyno.simulator.driver.Simulation",
    "llmdyno.simulator.faults.Fault",
    "llmdyno.simulator.gpus.Device",
    "llmdyno.simulator.parameters.Parameters",
    "llmdyno.simulator.traffic.Job",
    "llmdyno.tasks.demo.week.write_week",
    "llmdyno.tasks.importing.import_files",
    "llmdyno.tasks.predict.Question",
    "llmdyno.tasks.predict.load",
    "llmdyno.tasks.simulate.simulated_server",
]
# These need a cluster or a corpus, so `printed` does not run them. The cluster's tests hold the jobs to these keys.
PRINTED = {
    **{f"cluster {verb}": {each.name for each in fields(DaemonStatus)} for verb in ("up", "status")},
    "cluster down": {"stopped"},
    "dataset prepare": {each.name for each in fields(Report) + fields(Bucket)},
    "job dead": {"topic", "partition", "offset", "ts_us", "reason", "value"},
    "job ingest": {"records", "dead_letters", "lost_messages"},
    "job stream": {"records", "left_to_the_batch_job", "lost_messages", "alerts_fired", "alerts_resolved"},
}
_NEEDS = " needs only:"


def cli():
    package = distribution("llmdyno")
    yield from (f"program {each.name}" for each in package.entry_points.select(group="console_scripts"))
    yield from (f"extra {name}" for name in package.metadata.get_all("Provides-Extra") if name != "dev")
    yield from (f"llmdyno {command} prints {key}" for command, keys in PRINTED.items() for key in keys)
    for context in commands():
        path, params = context.command_path, context.command.params
        yield _needs(path, (each.opts[0] for each in params if each.required))
        for option in (each for each in params if isinstance(each, click.Option)):
            for flag in option.opts + option.secondary_opts:
                yield f"{path} {flag}" + ("" if option.is_flag else " VALUE")
                if option.multiple:
                    yield f"{path} {flag} repeats"
                yield from (f"{path} {flag} {choice}" for choice in getattr(option.type, "choices", ()))


def python():
    for path in [f"llmdyno.{name}" for name in llmdyno.__all__] + DOCUMENTED:
        module, _, name = path.rpartition(".")
        found = getattr(import_module(module), name)
        if not inspect.isclass(found):
            yield from _parameters(path, found)
        elif issubclass(found, BaseException):
            yield from (f"{path} is a {base.__name__}" for base in found.__mro__[1:-1])
        else:
            # Users are given a result, and never build one.
            yield from () if name.endswith("Result") else _parameters(path, found)
            yield from (f"{path}.{each.name}" for each in (fields(found) if is_dataclass(found) else ()))
            for member, value in vars(found).items():
                if not member.startswith("_"):
                    yield f"{path}.{member}"
                    yield from _parameters(f"{path}.{member}", value) if inspect.isfunction(value) else ()


def _parameters(path, function):
    every = list(inspect.signature(function).parameters.values())
    variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    yield _needs(f"{path}()", (each.name for each in every if each.default is each.empty and each.kind not in variable))
    for position, each in enumerate(every):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{path}() takes {each.name} at {position}"
        if each.kind != each.POSITIONAL_ONLY:
            yield f"{path}() takes {each.replace(annotation=each.empty, default=each.empty)}"


def routes():
    described = make_app(Service(Path(), (), None), Access(True, "", None)).openapi()
    for path, methods in described["paths"].items():
        for method, operation in methods.items():
            route, asked = f"{method.upper()} {path}", operation.get("parameters", [])
            yield _needs(route, (each["name"] for each in asked if each["required"]))
            for each in asked:
                yield from _keys(each["schema"], described, f"{route} ?{each['name']}")
            replies = [reply for status, reply in operation["responses"].items() if status.startswith("2")]
            for verb, part in [("takes", operation.get("requestBody", {})), *(("gives", each) for each in replies)]:
                if content := part.get("content", {}).get("application/json"):
                    yield from _keys(content["schema"], described, f"{route} {verb} ", needs=verb == "takes")


def files():
    for name, described in {"plan": json.loads(json_schema()), "alerts.yaml": Config.model_json_schema()}.items():
        yield from _keys(described, described, f"{name} ", needs=True)
    yield from (f"llmdyno.toml {key}" for key in settings.KEYS)
    yield from (f"variable {name}" for name in VARIABLES)
    yield from (f"cause {name}" for name in TO_TRY)


def _keys(node, root, path, needs=False, within=()):
    """Each path through a JSON Schema, with its type or its choices."""
    if not isinstance(node, dict):
        return
    if reference := node.get("$ref"):
        if reference not in within:
            target = root
            for step in reference.split("/")[1:]:
                target = target[step]
            yield from _keys(target, root, path, needs, (*within, reference))
        return
    if choices := node.get("enum") or ([node["const"]] if "const" in node else []):
        yield from (f"{path}: {json.dumps(choice)}" for choice in choices)
    elif node.get("type") not in (None, "null", "object", "array"):
        yield f"{path}: {node['type']}"
    if needs and "properties" in node:
        yield _needs(path, node.get("required", []))
    children = [(path, each) for each in node.get("anyOf", []) + node.get("oneOf", [])]
    children += [(f"{path}.{key}", each) for key, each in node.get("properties", {}).items()]
    children += [(f"{path}[{position}]", each) for position, each in enumerate(node.get("prefixItems", []))]
    children += [(f"{path}[]", node.get("items")), (f"{path}.*", node.get("additionalProperties"))]
    for child_path, child in children:
        yield from _keys(child, root, child_path, needs, within)


def tables():
    with TemporaryDirectory() as empty, Warehouse(Path(empty)) as warehouse:
        for table in {*VIEWS, *TABLES}:
            yield from (f"{table}.{column} {kind}" for column, kind in warehouse.columns(table).items())
    for table in TABLES:
        every = schema(table)["fields"]
        yield _needs(f"avro {table}", (each["name"] for each in every if "default" not in each))
        yield from (f"avro {table}.{each['name']} {json.dumps(each['type'])}" for each in every)


def state():
    """The alerts' saved state. A field that went would be passed over on loading, and what it had learned lost."""
    return _saved(shapes.type_info(State), "state")


def _saved(kind, path):
    match kind:
        case shapes.StructType() | shapes.DataclassType():
            path += f"<{tag}>" if (tag := getattr(kind, "tag", None)) else ""
            yield _needs(path, (each.encode_name for each in kind.fields if each.required))
            at = "@{}" if getattr(kind, "array_like", False) else ""
            parts = [(f".{each.encode_name}{at.format(n)}", each.type) for n, each in enumerate(kind.fields)]
        case shapes.UnionType():
            parts = [("", each) for each in kind.types]
        case shapes.DictType():
            parts = [(".key", kind.key_type), (".*", kind.value_type)]
        case shapes.TupleType():
            parts = [(f"[{n}]", each) for n, each in enumerate(kind.item_types)]
        case shapes.CollectionType():
            parts = [("[]", kind.item_type)]
        case _:
            parts = []
            yield f"{path}: {type(kind).__name__}"
    for step, part in parts:
        yield from _saved(part, path + step)


def _needs(subject, names):
    return f"{subject}{_NEEDS} {' '.join(sorted(names))}".rstrip()


def broken(promised, offered):
    """The promises that are not kept. To need less than before keeps one."""
    needs = [line.split(_NEEDS) for line in offered if _NEEDS in line]

    def needs_less(line):
        subject, _, names = line.partition(_NEEDS)
        return any(each == subject and set(now.split()) <= set(names.split()) for each, now in needs)

    return [line for line in promised if line not in offered and not (_NEEDS in line and needs_less(line))]


PARTS = {part.__name__: part for part in (cli, python, routes, files, tables, state)}
