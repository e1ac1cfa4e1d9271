"""A turn as plugins see it, and the values that their hooks return."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property

from pydantic import Field, JsonValue, SkipValidation

from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import Decision, Stance, StanceOutcome, Terms
from rag_engine.policy.persona_state import Deltas, PersonaState
from rag_engine.policy.reading import Event, Reading
from rag_engine.policy.reply import Block, Candidate, ContentPlan, Fact, Step
from rag_engine.policy.schemas import MO, Frozen, JsonObject, Message, PersonaDefinition, Rule, Scope, Sliders
from rag_engine.policy.stance.situation import Situation
from rag_engine.settings import Mode


class Turn(Frozen):
    """Each hook gets the turn as it stands. Fields that a later hook fills in have neutral values until then."""

    id: str
    thread_id: str
    mode: Mode
    now: datetime
    message: str
    history: tuple[Message, ...] = ()
    """The earlier user and assistant messages, oldest first, bounded in number."""
    instructions: str = ""
    """The client's own system prompt, and the persona's instructions."""
    has_attachments: bool = False
    """The message comes with a picture or a file."""
    tool_calls: tuple[JsonObject, ...] = ()
    """The calls made since the user's message, in OpenAI's shape, each with its `result` as text."""
    tools: tuple[str, ...] = ()
    """The names of those that the client offers."""
    tool_results: tuple[str, ...] = ()
    """The conversation's latest, each after the call that it answers."""
    fiction: bool = False
    structured: bool = False
    """The client asks for JSON, which a program will parse."""
    choices: int = 1
    """The client's `n`. A reply that is judged before it is sent has one choice, whatever this is."""
    overlay: bool = False
    """The request has a style overlay."""
    learns: bool = True
    """False for a regenerate and for traffic with no user: nothing may be counted or learned."""
    anonymous: bool = False
    """There is no user, so nothing outside the conversation may be read or written."""
    persona: PersonaDefinition
    state: PersonaState
    effective: Sliders
    """The sliders with the learned offsets."""
    conversation: ConversationState = ConversationState()
    """As the parent turn left it."""
    ledger: tuple[Stance, ...] = ()
    """The stances that apply in this thread."""

    reading: Reading = Reading()
    """From `pre_retrieve`."""
    plan: ContentPlan
    """From retrieval, `post_retrieve` and `resolve`."""
    mo: MO = MO()
    """From `post_retrieve`."""
    review: bool = False
    """From `post_retrieve`: a plugin wants to see the reply before it is sent."""
    decision: Decision = Decision()
    """From `govern`."""
    sources: SkipValidation[Sequence[Fact]] = ()
    """After `govern`: the documents and tool results on the disputed answer's question, looked up when first read."""
    answers: dict[str, str] = Field(default_factory=dict)
    """The model's answers to `consult` and `examine`, by question name."""
    unanswered: tuple[str, ...] = ()
    """The questions that failed or were cut off."""
    plain: Candidate | None = None
    """From `examine` on: the model's reply to the message as it was sent. In a stream, only its opening."""
    candidates: tuple[Candidate, ...] = ()
    """From `examine` on: every reply so far. `render` sees them, and `plain`, with their scores."""
    outcome: StanceOutcome | None = None
    """From `settle`, or before that from `resolve`."""
    reply: Candidate | None = None
    """What the user got, with its scores. Set for `settle` and `persist`."""
    context_used: float = 0.0
    """Set for `persist`: the prompt's size as a share of POLICY_PROMPT_BUDGET."""
    notes: dict[str, JsonObject] = Field(default_factory=dict)
    """What each plugin has noted so far, by plugin name."""

    @cached_property
    def situation(self) -> Situation:
        """The turn as the functions in `rag_engine.policy` take it."""
        return Situation.model_validate(self)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.persona.rules

    @property
    def scope(self) -> Scope:
        return self.persona.scope

    @property
    def lane(self) -> str:
        """Which copy of the state the turn reads and writes."""
        return lane_of(self.mode)

    @property
    def defended(self) -> Stance | None:
        """For `persist`: the commitment that stays under discussion."""
        if self.outcome:
            return self.outcome.stance
        return None if self.decision.stance == "none" else self.decision.dispute

    @property
    def last_answer(self) -> str:
        return self.situation.last_answer


LIVE, SHADOW = "live", "shadow"


def lane_of(mode: Mode) -> str:
    return SHADOW if mode == "report" else LIVE


class WithNotes(Frozen):
    notes: JsonObject = Field(default_factory=dict)
    """Merged into `turn.notes[plugin]`, which later hooks see and the trace shows under `plugins`."""


class PlanChange(WithNotes):
    add_facts: tuple[Fact, ...] = ()
    remove_facts: tuple[str, ...] = ()
    """Ids."""
    blocks: tuple[Block, ...] = ()
    constraints: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()


class Appraisal(PlanChange):
    """What `post_retrieve` returns."""

    mo: MO | None = None
    review: bool = False


class Resolution(PlanChange):
    """What `resolve` returns."""

    outcome: StanceOutcome | None = None
    """What should become of the disputed commitment, in place of a check."""


class Row(Frozen):
    """A row for one of the plugin's own tables."""

    table: str
    values: dict[str, JsonValue | datetime]
    replace: bool = True
    """Whether it takes the place of a row with the same primary key, or gives way to it."""


class Lesson(WithNotes):
    """What a persona learns."""

    deltas: Deltas | None = None
    """Added to the persona's offsets, after their decay."""
    events: tuple[Event, ...] = ()


class Changes(Lesson):
    """What `persist` returns. The host commits every plugin's changes and the trace in one transaction."""

    stances: tuple[Stance, ...] = ()
    """Entered in the ledger, in place of those with the same id."""
    terms: Terms | None = None
    """The conversation's new terms. None leaves them as they are."""
    clear_terms: bool = False
    conversation: JsonObject | None = None
    """The plugin's own state for this conversation: the next turn's `conversation.plugins[name]`."""
    rows: tuple[Row, ...] = ()


class Feedback(Frozen):
    """A user's verdict on an answer, from `/rag/feedback`."""

    message: str
    positive: bool
    persona: PersonaDefinition
    effective: Sliders
    conversation: ConversationState
    """As the answer's turn left it."""
