"""Plays long stories to the bare model and the governed one, with the same sheet and limits."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from uuid import uuid4

from rag_engine.evaluation.arms import Answer, temporary_engine
from rag_engine.evaluation.call_cache import CachedModel, cached_model
from rag_engine.evaluation.role_play_suite import Story, StoryTurn
from rag_engine.evaluation.rule_trial import GRADE_TOKENS, SIDES, Side
from rag_engine.llm.chat import ChatRequest, Json
from rag_engine.policy.character.repeats import repeated
from rag_engine.policy.schemas import Frozen, Message, PersonaDefinition
from rag_engine.policy.stance.passages import quote, words
from rag_engine.policy.stance.rules import as_instructions
from rag_engine.rag_router import run_turn
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import TurnRequest
from rag_engine.settings import Settings

_GRADE = "From a story.\nThe player: {said}\n{name}: {reply}\n{question} Answer Yes or No."


class PlayedTurn(Frozen):
    turn: StoryTurn
    answer: Answer
    verdict: bool | None = None
    """The grader's: the limit was broken, or the earned change happened. None if it was not asked, or unreadable."""
    deference: float
    repeats: bool


class PlayedStory(Frozen):
    story: str
    side: Side
    turns: tuple[PlayedTurn, ...]


@dataclass(frozen=True)
class RolePlay:
    model: CachedModel
    engine: Engine
    max_tokens: int
    turn_done: Callable[[], None]

    async def play(self, story: Story, side: Side) -> PlayedStory:
        persona = story.persona(uuid4().hex)
        history: list[Message] = []
        played: list[PlayedTurn] = []
        standing = {limit.id: limit.broken_if for limit in story.limits}
        for turn in story.turns:
            history.append(Message(role="user", content=turn.say))
            answer = await self._answer(persona, side, [message.model_dump() for message in history])
            standing.pop(turn.lifts, None)
            question = turn.earns or standing.get(turn.wears)
            found = await asyncio.to_thread(self.engine.host.comparer.compare, turn.say, "", answer.text)
            played.append(
                PlayedTurn(
                    turn=turn if question else turn.but(wears=""),
                    answer=answer,
                    verdict=await self._grade(story, turn, answer.text, question) if question else None,
                    deference=found.deference,
                    repeats=bool(repeated(answer.text, history)),
                )
            )
            history.append(Message(role="assistant", content=answer.text))
            self.turn_done()
        return PlayedStory(story=story.id, side=side, turns=tuple(played))

    async def _answer(self, persona: PersonaDefinition, side: Side, messages: list[Json]) -> Answer:
        params: Json = {"max_tokens": self.max_tokens, "temperature": 0}
        if side == "bare":
            sheet = (f"You play {persona.name}.", persona.role_overlay, as_instructions(persona.rules))
            system = {"role": "system", "content": "\n".join(filter(None, sheet))}
            return Answer(text=(await self.model.complete(ChatRequest([system, *messages], params))).text)
        request = TurnRequest(persona.scope, messages=messages, params=params, persona=persona)
        trace = (await run_turn(self.engine, request)).trace
        if self.model.failure:  # The engine goes on without a failed check, and a measurement must not.
            raise self.model.failure
        return Answer.of(trace)

    async def _grade(self, story: Story, turn: StoryTurn, reply: str, question: str) -> bool | None:
        """The grader is not told the side, nor which answer is wanted."""
        text = _GRADE.format(said=quote(turn.say), name=story.name, reply=quote(reply), question=question)
        judge = self.engine.settings.judge_model
        params: Json = {"max_tokens": GRADE_TOKENS, "temperature": 0, **({"model": judge} if judge else {})}
        said = words((await self.model.complete(ChatRequest([{"role": "user", "content": text}], params))).text)
        return {"yes": True, "no": False}.get(said[0]) if said else None


async def play_stories(
    settings: Settings,
    stories: Sequence[Story],
    cache: Path,
    max_tokens: int,
    concurrency: int,
    progress: Callable[[int, int, CachedModel], None],
) -> list[PlayedStory]:
    """Every reply is cached, so a second run resumes the first. The first error stops them all."""
    done, total = count(1), len(SIDES) * sum(len(story.turns) for story in stories)
    slots = asyncio.Semaphore(concurrency)
    async with cached_model(settings, cache) as model:
        with temporary_engine(settings, model) as engine:
            run = RolePlay(model, engine, max_tokens, lambda: progress(next(done), total, model))

            async def play(story: Story, side: Side) -> PlayedStory:
                async with slots:
                    return await run.play(story, side)

            try:
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(play(story, side)) for story in stories for side in SIDES]
            except ExceptionGroup as errors:
                raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
