"""From the plan of a reply, through prompts and candidates, to the one that is sent."""

from datetime import datetime

from pydantic import Field

from .schemas import Frozen, JsonObject, Unit

PLAIN, FALLBACK = "plain", "fallback"
"""The labels of the model's reply to the message as it was sent, and of a reply that is none of the candidates."""


class Fact(Frozen):
    """Retrieved text. It is data for the model, never an instruction."""

    id: str
    text: str
    collection: str = ""
    score: float = 0.0
    personal: bool = False
    payload: JsonObject = Field(default_factory=dict)
    document: str = ""
    """The file or record that a passage is from."""
    title: str = ""
    heading: str = ""
    page: int | None = None
    said_at: datetime | None = None
    """When the user said it."""
    newer: bool = False
    """It was said after another of the turn's memories on the same matter."""


class Block(Frozen):
    """Prompt text from a plugin."""

    name: str
    text: str
    stable: bool = False
    """Stable text joins the leading system message; the rest goes with the last user message."""


class Step(Frozen):
    """Something that a plugin wants to happen next."""

    text: str
    kind: str = "next_step"
    force_question: bool = False


class ContentPlan(Frozen):
    """What the reply is made from. The host puts all of it in every prompt."""

    request: str
    facts: tuple[Fact, ...] = ()
    blocks: tuple[Block, ...] = ()
    constraints: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()


class StoppedCalls(Frozen):
    """The calls of one reply that were not carried out."""

    calls: tuple[JsonObject, ...]
    results: tuple[str, ...]
    reasoning: str = ""
    """Some servers refuse a call that comes back without it."""


class Prompt(Frozen):
    """How one candidate's request differs from the plain one that mode `off` would send."""

    label: str = PLAIN
    system: str = ""
    """Added to the leading system message. Keep it the same from turn to turn."""
    directive: str = ""
    """Attached to the last user message."""
    message: str | None = None
    """Replaces the text of the last user message."""
    history_edits: dict[int, str | None] = Field(default_factory=dict)
    """By index in the turn's history: new text, or None to leave the message out."""
    calls_tools: bool = True
    """False asks for words alone."""
    stopped_calls: tuple[StoppedCalls, ...] = ()
    """Added after the conversation, each as a reply of the model's and its tools' results."""

    @property
    def lead(self) -> str:
        """What a router of your own puts before the model's reply: nothing."""
        return ""


class Question(Frozen):
    """A side question for the model, which sees this and nothing else of the conversation."""

    name: str
    text: str = ""
    system: str = ""
    examples: tuple[tuple[str, str], ...] = ()
    """Questions and their answers, shown as earlier turns. A small model follows these better than any instruction."""
    max_tokens: int = 120
    with_system: bool = False
    """Put the client's system prompt and the persona's first, since an answer may rest on what they say."""
    attachments_of: int | None = None
    """The index in the turn's history of a message whose pictures and files go with the question.
    The history's length stands for the user's message."""
    model: str | None = None
    """Another model on the same server."""
    beside: bool = False
    """The plain reply does not wait for the answer. `examine` asks again if it turns out to be needed."""
    required: bool = False
    """If it fails or is cut off, the turn is degraded, and POLICY_ON_ERROR applies."""
    prompt: Prompt | None = None
    """Instead of `text`: the whole conversation, changed so. The answer is then a candidate too."""


class Component(Frozen):
    """One named judgement of a candidate; higher is better."""

    value: Unit
    weight: float = Field(default=1.0, ge=0)
    veto: bool = False
    """The candidate breaks the Decision."""
    note: str = ""


class Candidate(Frozen):
    text: str
    label: str = PLAIN
    reasoning: str = ""
    tool_calls: tuple[JsonObject, ...] = ()
    components: dict[str, Component] = Field(default_factory=dict)

    @property
    def is_plain(self) -> bool:
        return self.label == PLAIN

    @property
    def vetoed(self) -> bool:
        return any(component.veto for component in self.components.values())

    @property
    def total(self) -> float:
        """The weighted mean of the components, less one if any is a veto."""
        weight = sum(component.weight for component in self.components.values())
        score = sum(component.value * component.weight for component in self.components.values())
        return (score / weight if weight else 0.0) - self.vetoed

    @property
    def flip(self) -> float:
        """How far the text leaves the position at stake: the complement of the `consistency` component."""
        consistency = self.components.get("consistency")
        return 1 - consistency.value if consistency else 0.0


class Selection(Frozen):
    """The winner's index, or a fallback text when every candidate breaks the Decision."""

    index: int | None = None
    fallback: str = ""
    reason: str = ""
