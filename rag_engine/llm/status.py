"""How near a chat model is to answering."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

State = Literal["ready", "idle", "downloading", "preparing", "failed"]


class ModelStatus(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    state: State = "ready"
    done_bytes: int = 0
    total_bytes: int = 0
    detail: str = ""
