"""A rule's JSON Schema for the arguments of a tool call. It needs no model, and never fetches a reference."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_KEYWORDS = frozenset(
    (
        *Draft202012Validator.VALIDATORS,
        *("$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "then", "else", "minContains"),
        *("maxContains", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    )
)
_FAULT_CHARS = 300


def check_schema(schema: Mapping[str, Any]) -> None:
    """Raises ValueError. An unknown keyword is a fault here, since a misspelt limit would allow everything."""
    try:
        Draft202012Validator.check_schema(dict(schema))
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema: {_located(error)}") from None
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for part in _parts(schema):
        if unknown := sorted(name for name in part.keys() - _KEYWORDS if not name.startswith("x-")):
            raise ValueError(f"{unknown[0]} is no keyword of JSON Schema; an argument's name goes under properties")
        for reference in filter(None, (part.get("$ref"), part.get("$dynamicRef"))):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise ValueError(f"$ref must point into this schema, and {reference} does not") from None


def read_arguments(written: str) -> dict[str, Any] | None:
    """None unless every client would read them as the same JSON object."""
    try:
        read = json.loads(
            written.strip() or "{}", object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite
        )
    except (ValueError, RecursionError):
        return None
    return read if isinstance(read, dict) else None


def schema_fault(schema: Mapping[str, Any], arguments: dict[str, Any]) -> str:
    """How the arguments break the schema, or nothing."""
    try:
        error = best_match(_Validator(schema, registry=Registry()).iter_errors(arguments))
    except (RecursionError, OverflowError, Unresolvable):
        return "the arguments could not be checked"
    return _located(error) if error else ""


def _located(error: ValidationError | SchemaError) -> str:
    return ": ".join(filter(None, (".".join(map(str, error.absolute_path)), error.message)))[:_FAULT_CHARS]


def _parts(schema: object) -> Iterator[Mapping[str, Any]]:
    if isinstance(schema, Mapping):
        yield schema
        for part in DRAFT202012.subresources_of(schema):
            yield from _parts(part)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a name is given twice")
    return members


def _finite(written: str) -> float:
    if not math.isfinite(number := float(written)):
        raise ValueError("not a finite number")
    return number


def _also_for_text(keyword: str) -> Callable[..., Iterator[ValidationError]]:
    """JSON Schema bounds only numbers, but a tool that is given "50" will take it for 50."""

    def check(validator: Any, bound: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        try:
            number = _finite(value) if isinstance(value, str) else value
        except ValueError:
            number = None
        if value is not None and not isinstance(number, int | float) and "type" not in schema:
            yield ValidationError(f"{value!r} is not a number")
        else:
            yield from Draft202012Validator.VALIDATORS[keyword](validator, bound, number, schema)

    return check


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator, {keyword: _also_for_text(keyword) for keyword in _BOUNDS}
)
