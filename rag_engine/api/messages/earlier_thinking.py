"""The thinking that a client sends back, and how much of it the client wants kept."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from rag_engine.api.translation import of_type


class EarlierThinking(BaseModel):
    type: Literal["thinking", "redacted_thinking"]
    thinking: str = ""
    signature: str | None = None

    @property
    def ours(self) -> str:
        """Anthropic's thinking is signed or redacted, and means nothing to our model."""
        return "" if self.signature else self.thinking


class ThinkingTurns(BaseModel):
    type: Literal["thinking_turns", "all"] = "thinking_turns"
    value: int = Field(default=1, gt=0)


class ClearThinking(BaseModel):
    keep: ThinkingTurns | Literal["all"] = Field(default_factory=ThinkingTurns)


class ContextManagement(BaseModel):
    edits: list[Annotated[ClearThinking, of_type("clear_thinking_20251015")]] | None = None

    @property
    def thinking_turns(self) -> int | None:
        """How many of the latest turns keep their thinking. None for all of them."""
        limits = [edit.keep for edit in self.edits or () if isinstance(edit.keep, ThinkingTurns)]
        return min((limit.value for limit in limits if limit.type != "all"), default=None)
