"""The hooks, in the order they fire, the base class of a plugin, and every type that a hook takes or returns.

Hooks are synchronous and run in a worker thread, for several turns at once: keep a turn's data in its `notes`, not on
the plugin. Added plugins are called before the core ones, unless `tryfirst` or `trylast` says otherwise.

In every turn hook, None means "nothing from me". A plugin that raises, or returns the wrong type, is named in the
trace, and the turn goes on without that answer.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import pluggy
from pydantic import BaseModel, ConfigDict

from rag_engine.policy.comparison import Comparer
from rag_engine.policy.decision import ActionClass, Decision, StanceOutcome
from rag_engine.policy.reading import Evidence, Reading, SDFeatures
from rag_engine.policy.reply import Block, Candidate, Component, Fact, Prompt, Question, Selection, Step
from rag_engine.policy.schemas import Embedder, Frozen, JsonObject, PersonaDefinition, Scope
from rag_engine.policy.sd.scores import Reader
from rag_engine.settings import Settings
from rag_engine.turn import Appraisal, Changes, Feedback, Lesson, Resolution, Row, Turn

if TYPE_CHECKING:
    from fastapi import APIRouter
    from sqlalchemy import Table
    from typer import Typer

__all__ = [
    "ActionClass",
    "Appraisal",
    "Block",
    "Candidate",
    "Changes",
    "Component",
    "Decision",
    "Evidence",
    "Fact",
    "Feedback",
    "Host",
    "Lesson",
    "Options",
    "Panel",
    "Plugin",
    "Prompt",
    "Question",
    "Reading",
    "Records",
    "RegistrationHooks",
    "Resolution",
    "Row",
    "SDFeatures",
    "Selection",
    "StanceOutcome",
    "Step",
    "Turn",
    "TurnHooks",
    "hookimpl",
]

hookspec = pluggy.HookspecMarker("rag_engine")
hookimpl = pluggy.HookimplMarker("rag_engine")


class Records(Protocol):
    """Plugins' own tables. A `where` maps columns to a value, or to a list of values."""

    def select(
        self,
        table: str,
        scope: Scope,
        where: Mapping[str, object] | None = None,
        order_by: str | None = None,
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """One persona's rows. `order_by` is a column, with a leading `-` for descending."""

    def scan(self, table: str, where: Mapping[str, object] | None = None) -> list[dict[str, Any]]:
        """Every user's rows, for an operator's aggregate. Never for a turn."""

    def write(self, scope: Scope, rows: Sequence[Row]) -> None:
        """Writes in one transaction, outside a turn. Within one, return the rows from `persist`."""


class Host(Protocol):
    """All that a plugin may ask of the host."""

    @property
    def settings(self) -> Settings: ...

    @property
    def embedder(self) -> Embedder:
        """The pinned local embedder. It caches, so asking twice costs once."""

    @property
    def reader(self) -> Reader:
        """The trained reader of messages. Loaded on first use."""

    @property
    def comparer(self) -> Comparer:
        """Says whether a reply keeps a commitment or gives way. Loaded on first use."""

    @property
    def records(self) -> Records: ...

    def documents(self, collection: str) -> tuple[JsonObject, ...]:
        """The payloads in `sd_prototypes` or `persona_exemplars`. It is the same object until they change."""

    def search_memory(self, scope: Scope, text: str, limit: int) -> list[Fact]:
        """That persona's personal memories, best first."""

    def scope(self, user_id: str | None, persona_id: str | None = None, thread_id: str | None = None) -> Scope:
        """For a plugin's routes: checks the ids, and fills in the missing ones as the host's routes do."""

    def lane(self, scope: Scope) -> str:
        """The copy of the state that this persona's turns use: `live`, or `shadow` in mode `report`."""

    def personas(self, user_id: str) -> list[PersonaDefinition]: ...

    def persona(self, scope: Scope) -> PersonaDefinition: ...

    def add_persona(self, user_id: str, name: str, extensions: dict[str, JsonObject]) -> PersonaDefinition:
        """Stores a new persona under an id that is made from its name, and replaces nobody."""

    def set_extension(self, scope: Scope, plugin: str, section: JsonObject | None) -> PersonaDefinition:
        """Validates and stores one section of a persona's `extensions`. None removes it."""

    def conversation_state(self, scope: Scope, thread_id: str, plugin: str) -> JsonObject | None:
        """What the plugin stored with the thread's latest turn."""


class Options(BaseModel):
    """Subclass it to give a plugin options: POLICY_<NAME>_OPTIONS as JSON, or a table in an experiment's arm."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Plugin:
    """Subclass it, and name the class in the entry point group `rag_engine.plugins`."""

    options: Options
    """Annotate it with your own subclass, and the host validates the options with that."""
    replaces: ClassVar[tuple[str, ...]] = ()
    """Plugins that are not loaded while this one is."""
    extension: ClassVar[type[BaseModel] | None] = None
    """Validates this plugin's section of a persona's `extensions`."""

    def __init__(self, name: str, host: Host, options: Options) -> None:
        self.name = name
        self.host = host
        self.options = options

    def close(self) -> None:
        """Called once when the host stops."""


class Panel(Frozen):
    """A panel in the console: an ES module whose default export is `render(element, context)`."""

    title: str
    script: Path
    stylesheet: Path | None = None


class TurnHooks:
    @hookspec
    def portrays(self, persona: PersonaDefinition) -> bool | None:
        """Say True if this plugin makes the persona a character in a story. One True makes the turn fiction."""

    @hookspec
    def pre_retrieve(self, turn: Turn) -> Reading | None:
        """Read the user's message. Retrieval runs meanwhile, and `post_retrieve` has what it found.

        Readings are merged: the highest risk or pressure wins, and events and evidence add up. With none at all,
        because of an error, POLICY_ON_ERROR applies.
        """

    @hookspec
    def post_retrieve(self, turn: Turn) -> Appraisal | None:
        """Set the new MO, change the plan, or ask to review the reply.

        Applied in order: each plugin sees the changes of those before it.
        """

    @hookspec(firstresult=True)
    def govern(self, turn: Turn) -> Decision | None:
        """Decide what the reply does.

        The first answer counts. The host corrects it where it breaks an invariant, and then nothing can change it.
        With none at all, because of an error, POLICY_ON_ERROR applies.
        """

    @hookspec
    def consult(self, turn: Turn) -> Sequence[Question] | None:
        """Put side questions to the model before it replies. They are collected, and asked in `enforce` only.

        One that is asked `beside` the plain reply has that reply judged before it is sent, as in a dispute.
        """

    @hookspec
    def resolve(self, turn: Turn) -> Resolution | None:
        """Draw conclusions from `turn.answers`: the outcome of a dispute, or changes to the plan.

        Applied in order. It fires in `report` too, with no answers. An outcome that the Decision rules out is dropped.
        """

    @hookspec(firstresult=True)
    def style(self, turn: Turn) -> str | None:
        """Give the line for the system message of a plain reply that is judged first. The first answer counts."""

    @hookspec(firstresult=True)
    def render(self, turn: Turn, count: int) -> Sequence[Prompt] | None:
        """Give one prompt for each candidate, `count` at most, in `enforce` only.

        The first answer counts. With none, the model gets the plain prompt. Where a commitment, a demand or safety is
        at stake, the model first gets the message as it was sent, with only `style`. The hook then fires only if that
        reply is vetoed, with `turn.plain` set, for the prompts that may replace it. It fires after a vetoed tool
        call too.
        """

    @hookspec
    def examine(self, turn: Turn) -> Sequence[Question] | None:
        """Put the side questions that judging `turn.plain` takes. They are collected, and asked in `enforce` only.

        It fires again with their answers, until no plugin names a new question, and for each of
        `turn.candidates` that makes a call which a rule names.
        """

    @hookspec
    def score(self, turn: Turn, candidate: Candidate) -> Mapping[str, Component] | None:
        """Judge one candidate. Components are collected by name.

        It fires for a calm turn's one reply too, which may already have been streamed: be quick there. In a contested
        stream it first sees a candidate's opening alone, unless a plugin has asked for a `review`.
        """

    @hookspec(firstresult=True)
    def select(self, turn: Turn, candidates: Sequence[Candidate]) -> Selection | None:
        """Pick the winner, or give a fallback, when the reply has not been sent yet.

        The first answer counts. With none, the highest total wins.
        """

    @hookspec
    def finalize(self, turn: Turn, text: str) -> str | None:
        """Change the winner's surface form.

        Applied in order. It does not fire for a reply that was streamed live, a tool call or structured output.
        """

    @hookspec
    def audit(self, turn: Turn) -> Sequence[Question] | None:
        """Put side questions about `turn.reply`, which no longer changes. They are asked in `enforce` only.

        `persist` has the answers. The turn does not end until they are in, so keep them short.
        """

    @hookspec(firstresult=True)
    def settle(self, turn: Turn) -> StanceOutcome | None:
        """Say what `turn.reply`, which the user got, did with a commitment or a limit. The first answer counts."""

    @hookspec
    def persist(self, turn: Turn) -> Changes | None:
        """Say what the turn changes. Changes are collected and committed with the trace, or not at all."""

    @hookspec
    def learn_from_feedback(self, feedback: Feedback) -> Lesson | None:
        """Learn from `/rag/feedback`, after the turn. Lessons are collected, and count if they have an event."""


class RegistrationHooks:
    """These fire once, at start, in every mode. Results are collected, and an error stops the start."""

    @hookspec
    def register_tables(self) -> "Sequence[Table] | None":
        """Tables that the host creates, exports, and deletes with their user or persona.

        Each needs the columns `user_id` and `persona_id`, which the host fills in. In rows from `persist` it also
        fills `lane`, `thread_id`, `turn_id` and `created_at`, where the table has them and the row does not. With
        `info={"quotes_turn": COLUMN}`, rows go when that turn is regenerated, and expire with the traces.
        """

    @hookspec
    def register_routes(self) -> "APIRouter | None":
        """Routes, served under `/plugins/<name>` behind the same guards as the host's.

        A route needs an admin key unless it has `openapi_extra={"x-key-scope": "chat"}`. Its `user_id` parameter gets
        the caller's user, however that was named.
        """

    @hookspec
    def register_commands(self) -> "Typer | None":
        """A named group of commands for `rag-engine`."""

    @hookspec
    def register_panel(self) -> Panel | None:
        """A panel for the console."""

    @hookspec
    def maintain(self) -> None:
        """Housekeeping. Unlike the others, it fires again every hour while a server runs, and errors are logged."""
