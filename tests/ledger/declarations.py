"""Finds every table and statement that a service declares."""

import ast
import importlib
import inspect
import pkgutil
import re

from sqlalchemy import Table

from runstead.internal import outbox
from runstead.internal.postgres import BulkWrite, Query, QueryVariants, statements

SERVICES = ("run_api", "manifest", "audit")
STATEMENT_KINDS = (Query, QueryVariants, BulkWrite)

# The names whose call makes a statement: the classes, and the functions that return one.
MAKERS = {
    name
    for name, maker in vars(statements).items()
    if any(maker is kind for kind in STATEMENT_KINDS)
    or (inspect.isfunction(maker) and maker.__annotations__.get("return") in STATEMENT_KINDS)
}


def modules(service):
    package = importlib.import_module(f"runstead.{service}")
    names = [module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    return [*map(importlib.import_module, names), *([] if service == "audit" else [outbox])]


def constants(module):
    """The values that the module assigns itself, by name, as opposed to those that it imports."""
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    yield target.id, getattr(module, target.id), node


def tables_of(service):
    """Each table, with the module that declares it."""
    return {
        value: module for module in modules(service) for _, value, _ in constants(module) if isinstance(value, Table)
    }


def statements_of(service):
    """Each statement with its module and name, in every variant."""
    for module in modules(service):
        for name, value, _ in constants(module):
            for declared in _declared_in(value):
                for statement in declared if isinstance(declared, QueryVariants) else [declared]:
                    yield module, name, statement


def hidden_statements(module):
    """The lines that make a statement which `statements_of` would not find."""
    lines = set(_calls_of_makers(ast.parse(inspect.getsource(module))))
    for _, value, node in constants(module):
        if len(calls := _calls_of_makers(node)) <= len(_declared_in(value)):
            lines -= set(calls)
    return sorted(lines)


def _declared_in(value):
    values = value.values() if isinstance(value, dict) else [value]
    return [one for one in values if isinstance(one, STATEMENT_KINDS)]


def _calls_of_makers(tree):
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return [
        call.lineno for call in calls if re.sub(r".*\b(postgres|statements)\.", "", ast.unparse(call.func)) in MAKERS
    ]
