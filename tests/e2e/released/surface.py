"""Describes the public interface as one-line facts. A compatible version has all of the release's facts."""

import enum
import importlib
import inspect
import typing
from unittest import mock

import pydantic
import typer

import assay

from .harness import command

_MODULES = ("assay", "assay.testing", "assay.compat.kernelbench", "assay.compat.gymnasium")
_PROTOCOL_METHODS = {"__call__", "__enter__", "__exit__", "__aenter__", "__aexit__"}


def python_facts():
    for module in map(importlib.import_module, _MODULES):
        for name in module.__all__:
            value, title = getattr(module, name), f"{module.__name__}.{name}"
            yield title
            yield from _class(title, value) if inspect.isclass(value) else _signature(title, value)


def command_facts():
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as called:
        command()
    return _command("assay", typer.main.get_command(called.call_args.args[0]))


def route_facts(openapi):
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            for parameter in operation.get("parameters", ()):
                title = f"{route} {parameter['in']} {parameter['name']}"
                yield title if parameter["required"] else f"{title} is optional"
            if schema := _json_schema(operation.get("requestBody", {})):
                yield from _json(f"{route} takes ", schema, openapi, is_request=True)
            for status, response in operation["responses"].items():
                yield f"{route} answers {status}"
                if schema := _json_schema(response):
                    # Several routes give a verdict, whose keys `python_facts` has.
                    facts = _json(f"{route} answers {status} ", schema, openapi)
                    yield from (fact for fact in facts if ".verdict." not in fact)


def _class(title, cls):
    if issubclass(cls, enum.Enum):
        yield from (f"{title}.{member.name} = {member.value}" for member in cls)
    elif issubclass(cls, pydantic.BaseModel):
        yield from _attributes(title, cls)
        schema = cls.model_json_schema(mode="serialization")
        yield from _json(f"{title} as JSON ", schema, schema)
    elif not issubclass(cls, Exception):
        yield from _signature(title, cls.__init__)
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            is_public = name in _PROTOCOL_METHODS or not name.startswith("_")
            if is_public and method.__module__.startswith("assay."):
                yield f"{title}.{name}" + " is async" * inspect.iscoroutinefunction(method)
                yield from _signature(f"{title}.{name}", method)


def _attributes(title, annotation):
    """Those of nested classes go by the path to them, since their own names are not public."""
    if not (inspect.isclass(annotation) and issubclass(annotation, pydantic.BaseModel)):
        for argument in typing.get_args(annotation):
            yield from _attributes(title, argument)
        return
    for name in set(dir(annotation)) - set(dir(pydantic.BaseModel)):
        if not name.startswith("_"):
            yield f"{title}.{name}"
    for name, field in annotation.model_fields.items():
        yield f"{title}.{name}"
        yield from _attributes(f"{title}.{name}", field.annotation)


def _signature(title, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_KEYWORD:
            for name in _unpacked(parameter):
                yield from (f"{title}({name})", f"{title}({name}) is optional")
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            yield from _parameter(f"{title}({parameter.name})", parameter, position)


def _parameter(title, parameter, position):
    yield title
    if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
        yield f"{title} is at position {position}"
    if parameter.default is not parameter.empty:
        yield f"{title} is optional"
        # A verdict's options may arrive as `**choices`, which shows no defaults. A verdict shows them.
        if parameter.name not in _unpacked(inspect.signature(assay.run).parameters["choices"]):
            yield f"{title} defaults to {parameter.default!r}"


def _unpacked(parameter):
    """The names that `**choices: Unpack[SomeTypedDict]` stands for."""
    if typing.get_origin(parameter.annotation) is not typing.Unpack:
        return ["**"]
    return typing.get_args(parameter.annotation)[0].__optional_keys__


def _command(title, group):
    yield title
    arguments = [each for each in group.params if each.param_type_name == "argument"]
    for parameter in group.params:
        if parameter in arguments:
            names = [f"argument {arguments.index(parameter)}"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        for name in names:
            yield from _flag(f"{title} {name}", parameter)
    for name, subcommand in getattr(group, "commands", {}).items():
        yield from _command(f"{title} {name}", subcommand)


def _flag(title, parameter):
    yield f"{title} is a switch" if getattr(parameter, "is_flag", False) else f"{title} takes a value"
    yield from (f"{title} may be {choice}" for choice in parameter.type_descriptor.choices or ())
    if not parameter.required:
        yield f"{title} is optional"
    if parameter.multiple:
        yield f"{title} repeats"
    if parameter.default:
        yield f"{title} defaults to {parameter.default}"


def _json_schema(body):
    return body.get("content", {}).get("application/json", {}).get("schema")


def _json(title, schema, document, *, is_request=False):
    """Each key with its types, and each value of an enumeration."""
    if reference := schema.get("$ref"):
        schema = document
        for part in reference.split("/")[1:]:
            schema = schema[part]
    if "type" in schema:
        yield f"{title}: {schema['type']}"
    for value in [schema["const"]] if "const" in schema else schema.get("enum", ()):
        yield f"{title} may be {value}"
    children = [(title, each) for each in schema.get("anyOf", ())]
    for key, suffix in (("items", "[]"), ("additionalProperties", "{}"), ("propertyNames", "{key}")):
        if isinstance(schema.get(key), dict):
            children.append((title + suffix, schema[key]))
    for name, child in schema.get("properties", {}).items():
        children.append((f"{title}.{name}", child))
        if is_request and name not in schema.get("required", ()):
            yield f"{title}.{name} is optional"
    for child_title, child in children:
        yield from _json(child_title, child, document, is_request=is_request)
