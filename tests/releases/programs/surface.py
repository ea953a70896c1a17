"""Prints, as JSON, what programs and scripts can use of the installed Runstead: each name with its parameters."""

import dataclasses
import enum
import inspect
import json

import pydantic
import typer

import runstead.client
import runstead.sdk
from runstead.cli.main import app


def parameters(function):
    """By name: `position` if it can be given by position, and `default` unless it is required."""
    described = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        described[parameter.name] = {"kind": parameter.kind.name}
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            described[parameter.name]["position"] = position
        if parameter.default is not parameter.empty:
            described[parameter.name]["default"] = repr(parameter.default)
    return described


def python_names(name, thing):
    yield name, parameters(thing) if inspect.isfunction(thing) else {}
    if not inspect.isclass(thing):
        return
    if issubclass(thing, pydantic.BaseModel):
        yield from ((f"{name}.{field}", {}) for field in thing.model_fields)
    elif dataclasses.is_dataclass(thing):
        yield from ((f"{name}.{field.name}", {}) for field in dataclasses.fields(thing))
    for member, value in vars(thing).items():
        is_own_constructor = member == "__init__" and not issubclass(thing, enum.Enum)
        if is_own_constructor or not member.startswith(("_", "model_")):
            yield from python_names(f"{name}.{member}", value)


def commands(name, command):
    described = {}
    for position, argument in enumerate(one for one in command.params if one.param_type_name == "argument"):
        described[f"argument {position + 1}"] = {} if argument.required else {"default": repr(argument.default)}
    for option in (one for one in command.params if one.param_type_name == "option"):
        for flag in (*option.opts, *option.secondary_opts):
            described[flag] = {"is_flag": option.is_flag} | ({"variable": option.envvar} if option.envvar else {})
            described[flag] |= {} if option.required else {"default": repr(option.default)}
    yield name, described
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", subcommand)


surface = dict(commands("runstead", typer.main.get_command(app)))
for module in (runstead.sdk, runstead.client):
    for exported in module.__all__:
        surface.update(python_names(f"{module.__name__}.{exported}", getattr(module, exported)))
print(json.dumps(surface))
