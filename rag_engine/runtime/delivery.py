"""Sends a turn's reply. Whatever the plugins do, a guarded call that is not clearly allowed stops here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import uuid4

from rag_engine.llm.chat import Chunk, Completion, Json, as_chunk, collect
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.schemas import Rule
from rag_engine.policy.stance.breach import declined
from rag_engine.policy.stance.guarded_calls import ToolCall, may_be_guarded, rules_naming, stopped
from rag_engine.runtime.draft import Draft
from rag_engine.runtime.pending_reply import function_call_in
from rag_engine.runtime.request import Sink
from rag_engine.turn import Turn


class Delivery:
    def __init__(self, sink: Sink | None, rules: Sequence[Rule]) -> None:
        """`rules` are those to enforce: none outside mode `enforce`."""
        self.sink = sink
        self.rules = [rule for rule in rules if rule.tools]
        self._sent: list[Chunk] = []
        self._sent_from: Draft | None = None

    @property
    def has_begun(self) -> bool:
        return bool(self._sent)

    def guards(self, call: Json) -> bool:
        return bool(rules_naming(self.rules, ToolCall.of(call).name))

    async def relay(self, draft: Draft) -> Completion | None:
        """Sends the draft as it comes. None if it comes to a guarded call that has not been judged."""
        if self.sink is None:
            reply = await draft.reply.whole()
            unjudged = () if draft.is_whole else (*reply.tool_calls, *draft.reply.function_call)
            return None if any(map(self.guards, unjudged)) else reply
        self._sent_from = draft
        async for chunk in draft.reply.chunks(start=len(self._sent)):
            if not draft.is_whole and self._must_wait(chunk):
                return None
            await self.sink(chunk)
            self._sent.append(chunk)
        return await draft.reply.whole()

    def is_patched(self, turn: Turn, drafts: Sequence[Draft], winner: Draft) -> bool:
        """Whether the user gets something else than the winner as the model wrote it."""
        follows_another = self.has_begun and self._sent_from is not winner
        return follows_another or any(self._stops(turn.answers, draft) for draft in drafts)

    def patched(self, turn: Turn, drafts: Sequence[Draft], winner: Draft | None, edited: str | None) -> Completion:
        """The winner's words, after any that were streamed, and the calls that were made beside a stopped one."""
        sent = collect(self._sent)
        reply = Completion(edited or "")
        if winner and (whole := winner.reply.finished) and not self._stops(turn.answers, winner):
            reply = replace(whole, text=whole.text if edited is None else edited)
        calls = self._calls(turn, drafts, sent.tool_calls, winner if reply.tool_calls else None)
        if calls and winner is None:
            reply = Completion("")  # The model will see their results, and can say it better than fixed wording.
        elif not (reply.text or calls or reply.raw):
            reply = Completion(declined(turn.situation))
        text = "\n\n".join(filter(None, (self._sent_text, reply.text)))
        return replace(reply, text=text, tool_calls=calls, finish_reason="tool_calls" if calls else reply.finish_reason)

    async def send_rest(self, reply: Completion) -> None:
        """Of a patched reply, which begins with what was streamed."""
        if self.sink is None:
            return
        chunk, begun = as_chunk(reply), collect(self._sent).tool_calls
        rests = [
            {"index": index, "function": {"arguments": rest}}
            for index, (part, whole) in enumerate(zip(begun, reply.tool_calls, strict=False))
            if (rest := ToolCall.of(whole).arguments.removeprefix(ToolCall.of(part).arguments))
        ]
        text = reply.text.removeprefix(self._sent_text)
        await self.sink(replace(chunk, text=text, tool_calls=(*rests, *chunk.tool_calls[len(begun) :])))

    @property
    def _sent_text(self) -> str:
        return collect(self._sent).text

    def _must_wait(self, chunk: Chunk) -> bool:
        if not (self.rules and (chunk.tool_calls or function_call_in([chunk]))):
            return False
        so_far = [*self._sent, chunk]
        calls = (*collect(so_far).tool_calls, *function_call_in(so_far))
        return any(may_be_guarded(self.rules, ToolCall.of(call).name) for call in calls)

    def _stops(self, answers: Mapping[str, str], draft: Draft) -> bool:
        return bool(stopped(self.rules, draft.candidate.tool_calls, answers))

    def _calls(
        self, turn: Turn, drafts: Sequence[Draft], begun: Sequence[Json], winner: Draft | None
    ) -> tuple[Json, ...]:
        """A later draft adds no call to a tool that an earlier one has called, or one refund could be paid twice."""
        works = not (turn.decision.withholds(turn.effective) or turn.decision.action_class is ActionClass.REDIRECT)
        kept: list[Json] = []
        for draft in drafts:
            made = draft.reply.finished.tool_calls if draft.reply.finished else ()
            if draft is not winner and not (works and self._stops(turn.answers, draft)):
                made = made[: len(begun)] if draft is self._sent_from else ()
            names, ids = {ToolCall.of(call).name for call in kept}, {call.get("id") for call in kept}
            kept += [
                {**call, "id": f"call_{uuid4().hex}"} if call.get("id") in ids else call
                for call in made
                if ToolCall.of(call).name not in names and not stopped(self.rules, [call], turn.answers)
            ]
        return tuple(kept)
