"""One candidate in the making: what the model was asked, its reply as it comes, and how that has been judged."""

from dataclasses import dataclass, field

from rag_engine.llm.chat import Completion, Json
from rag_engine.policy.reply import Candidate, Fact
from rag_engine.runtime.pending_reply import PendingReply


@dataclass(eq=False)
class Draft:
    label: str
    added: str
    """All the text that we put in its prompt."""
    facts: tuple[Fact, ...]
    reply: PendingReply
    candidate: Candidate = field(init=False)
    """As much of the reply as has been read, with its scores once it has any."""
    is_whole: bool = False
    is_prose: bool = True
    """False for a refusal in its own field, audio, or nothing."""

    def __post_init__(self) -> None:
        self.candidate = Candidate(text="", label=self.label)

    def take(self, read: Completion) -> None:
        """Scores are kept unless there is more to judge."""
        self.is_whole = read is self.reply.finished
        calls: tuple[Json, ...] = (*read.tool_calls, *self.reply.function_call)
        self.is_prose = read.text_field == "content" and bool(read.text.strip() or calls)
        if (read.text, calls) != (self.candidate.text, self.candidate.tool_calls):
            self.candidate = Candidate(text=read.text, label=self.label, reasoning=read.reasoning, tool_calls=calls)

    def catch_up(self) -> None:
        if reply := self.reply.finished:
            self.take(reply)

    def as_delivered(self, reply: Completion) -> Candidate:
        """With the words and the calls that the user got, which may differ from the model's."""
        older = (
            self.reply.function_call if reply.finish_reason == "function_call" or reply is self.reply.finished else ()
        )
        return self.candidate.but(text=reply.text, tool_calls=(*reply.tool_calls, *older))
