"""Checks an approver's changed arguments against the tool's JSON Schema. Its own validators run in the worker."""

import json

import jsonschema
import referencing
from referencing.exceptions import Unresolvable

from runstead.internal.limits import invalid

_MAX_MESSAGE_CHARS = 500


def check_changed_args(args_json: str, schema_json: str | None) -> None:
    if schema_json is None:
        raise invalid("this call's arguments cannot be changed, since its worker sent no schema for them")
    schema = json.loads(schema_json)
    if "properties" in schema:  # a misspelt name would be ignored, and its argument take its default
        schema = {"additionalProperties": False, **schema}
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        kind.check_schema(schema)
        # An empty registry, or else a `$ref` to a URL would be fetched.
        errors = kind(schema, registry=referencing.Registry()).iter_errors(json.loads(args_json))
        error = jsonschema.exceptions.best_match(errors)
    except (jsonschema.SchemaError, Unresolvable, RecursionError):
        raise invalid("this call's arguments cannot be changed, since its tool's schema cannot be used") from None
    if error is not None:
        raise invalid(f"args{error.json_path.removeprefix('$')}: {error.message}"[:_MAX_MESSAGE_CHARS])
