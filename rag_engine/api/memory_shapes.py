"""What the memory, card and corpus routes share: a search, its hits, and a list of tags."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field

from rag_engine.api.deps import Id, Text
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import JsonObject
from rag_engine.settings import Settings

MAX_TOP_K = 1_000
MAX_TAGS = 200


def _listed(value: object) -> object:
    items = value.split(",") if isinstance(value, str) else value
    return [item for item in items if item is not None and str(item).strip()] if isinstance(items, list) else items


TagList = Annotated[list[Id], Field(max_length=MAX_TAGS), BeforeValidator(_listed)]
"""A list, or one string with commas."""


class Search(BaseModel):
    query: Text
    top_k: int | None = Field(default=None, ge=0, le=MAX_TOP_K)
    score_threshold: float | None = Field(default=None, allow_inf_nan=False)

    def bounds(self, settings: Settings) -> tuple[int, float]:
        """`top_k` and the threshold, with the settings' for what the request leaves out."""
        threshold = settings.retrieve_threshold if self.score_threshold is None else self.score_threshold
        return self.top_k or settings.retrieve_top_k, threshold


class Hit(BaseModel):
    collection: str
    id: str
    score: float
    payload: JsonObject


class Hits(BaseModel):
    status: Literal["ok"] = "ok"
    top_k: int
    results: list[Hit]
    warnings: list[str]

    @classmethod
    def of(cls, facts: Iterable[Fact], top_k: int, warnings: Iterable[str] = ()) -> Self:
        results = [Hit.model_validate(fact, from_attributes=True) for fact in facts]
        return cls(top_k=top_k, results=results, warnings=list(warnings))
