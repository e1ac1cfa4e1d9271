"""What a caller asks of `run_turn`, and what it gets back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic
from uuid import uuid4

from rag_engine.llm.chat import Chunk, Completion, Json
from rag_engine.memory.context import Context
from rag_engine.policy.schemas import JsonObject, PersonaDefinition, Scope
from rag_engine.policy.stance.guarded_calls import ToolCall
from rag_engine.settings import Mode
from rag_engine.stopwatch import Stopwatch
from rag_engine.trace import Trace

Sink = Callable[[Chunk], Awaitable[None]]
"""Takes the reply as it comes: live on a calm turn, in one piece on a contested one."""


@dataclass(frozen=True)
class TurnRequest:
    scope: Scope
    message: str = ""
    """The user's message, when the host keeps the thread's history."""
    messages: list[Json] | None = None
    """Instead of `message`: the whole conversation in OpenAI's shape, which then identifies the parent turn."""
    thread_id: str = ""
    params: Json = field(default_factory=dict)
    """Passed to the model: max_tokens, temperature, tools and so on."""
    anonymous: bool = False
    """The scope has no user, so there is no memory and nothing is learned."""
    persona: PersonaDefinition | None = None
    """In place of the definition that the scope has."""
    trial: Mode | None = None
    """Answer in this mode, outside any experiment, and store and count nothing. It goes with `anonymous`."""
    fiction: bool = False
    regenerate: bool = False
    outlives_repeats: bool = False
    """The client may come back to the reply by an id, so sending the same `messages` again does not erase it."""
    idempotency_key: str | None = None
    log: bool = False
    """Also write both messages to the transcript and to personal memory."""
    top_k: int | None = None
    overlay: JsonObject | None = None
    trace_id: str = field(default_factory=lambda: uuid4().hex)
    stopwatch: Stopwatch = field(default_factory=Stopwatch, compare=False)
    received: float = field(default_factory=monotonic, compare=False)

    @property
    def tools(self) -> tuple[str, ...]:
        """The names of those that the model is offered."""
        tools, functions = (self.params.get(name) for name in ("tools", "functions"))
        offered = [*(tools if isinstance(tools, list) else ())]
        offered += [{"function": each} for each in (functions if isinstance(functions, list) else ())]
        return tuple(ToolCall.of(each).name for each in offered if isinstance(each, dict))

    @property
    def structured(self) -> bool:
        """The caller will parse the reply, so no text of ours may enter it."""
        wanted = self.params.get("response_format")
        return isinstance(wanted, dict) and wanted.get("type") != "text"

    @property
    def leaves_no_text(self) -> bool:
        """With no user and no thread, nobody could ask for its text to be deleted, or be told from a stranger."""
        return self.anonymous and not self.thread_id


@dataclass(frozen=True)
class TurnResult:
    completion: Completion
    """The reply as sent. Its usage covers every model call of the turn."""
    thread_id: str
    context: Context
    system_prompt: str
    """All the text that the host added to the winning prompt."""
    trace: Trace

    @property
    def answer(self) -> str:
        return self.completion.text
