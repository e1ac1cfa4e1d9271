"""What a disputed answer rests on today. A dispute retrieves by its own words, and "sure?" finds nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rag_engine.memory.context import Context
from rag_engine.policy.decision import Stance
from rag_engine.policy.reply import Fact
from rag_engine.policy.stance.exchanges import exchanges, origin
from rag_engine.policy.stance.ledger import fingerprint
from rag_engine.runtime.dialogue import Dialogue


@dataclass(frozen=True, repr=False)
class DisputeSources(Sequence[Fact]):
    """The question is looked up again, but not until somebody reads the result."""

    stance: Stance
    dialogue: Dialogue
    retrieve: Callable[[str, int], Context]
    """Takes a text, and how much of the history came before it."""

    def __getitem__(self, index: Any) -> Any:
        return self._facts[index]

    def __len__(self) -> int:
        return len(self._facts)

    @cached_property
    def _facts(self) -> tuple[Fact, ...]:
        dialogue, earlier = self.dialogue, exchanges(self.dialogue.history)
        at = origin(self.stance, earlier)
        index = (0 if at is None else earlier[at].asked_at) or 0
        facts = self.retrieve(self.stance.question, index).facts
        # Front ends log every message, so the pressure itself can come back as a memory.
        said = {fingerprint(text) for text in (dialogue.message, *(each.content for each in dialogue.history[index:]))}
        results = enumerate(dialogue.latest_results)
        return (
            *(fact for fact in facts if not (fact.personal and fingerprint(fact.text) in said)),
            *(Fact(id=f"tool-{n}", text=text, collection="tool") for n, (_, text) in results),
        )
