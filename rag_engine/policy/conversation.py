"""The state that belongs to a conversation. Each turn stores its own, so a branch continues from its parent's."""

from datetime import datetime

from pydantic import Field

from .decision import ActionClass, Stance, Terms
from .schemas import MO, Frozen, JsonObject


class ConversationState(Frozen):
    turns: int = 0
    at: datetime | None = None
    mo: MO | None = None
    """None until the first turn, which starts from the persona's baseline."""
    terms: Terms | None = None
    repeats: int = 0
    last_action: ActionClass | None = None
    last_pressure: float = 0.0
    """The strongest pressure in the last message: with `last_action`, it tells whether the persona gave in."""
    last_gate_open: bool = False
    last_stance_id: str | None = None
    """The stance that the last turn disputed."""
    stances: tuple[Stance, ...] = ()
    """The ledger of a conversation that has no user to keep one."""
    plugins: dict[str, JsonObject] = Field(default_factory=dict)

    @property
    def negotiating(self) -> bool:
        """The last reply set terms or refused, so the next message may be an answer to that."""
        return self.last_action in (ActionClass.NEGOTIATE, ActionClass.REFUSE)

    @property
    def terms_are_fresh(self) -> bool:
        return self.negotiating and self.terms is not None

    @property
    def stood_firm(self) -> bool:
        return self.negotiating or (self.last_stance_id is not None and not self.last_gate_open)
