"""A trace without anybody's words: its decisions, scores and timings, which reports need."""

from enum import Enum
from typing import Any, Literal, TypeVar, get_origin

from pydantic import BaseModel

T = TypeVar("T", bound=BaseModel)

_OUR_OWN = {
    *("id", "trace_id", "parent_id", "turn_id", "user_id", "persona_id", "thread_id", "collection"),
    *("experiment", "arm", "model", "sd_version", "policy_version", "required_concessions"),
    *("persona_hash", "rule", "tool"),
    *("label", "feature", "markers", "plugin", "hook", "purpose", "ended", "warnings"),
}
"""Fields whose text is never a message's or a reply's. Any other is emptied, so a new field is safe as it comes."""


def without_text(model: T) -> T:
    fields = type(model).model_fields
    texts = [name for name in fields.keys() - _OUR_OWN if get_origin(fields[name].annotation) is not Literal]
    return model.model_copy(update={name: _emptied(getattr(model, name)) for name in texts})


def _emptied(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return without_text(value)
    if isinstance(value, dict):
        return {key: _emptied(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_emptied(each) for each in value if type(each) is not str)
    return "" if isinstance(value, str) and not isinstance(value, Enum) else value
