"""Plays scripted conversations against the arms."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence

from rag_engine.evaluation.arms import STYLE_SLIDER, Answer, EvaluationArm
from rag_engine.evaluation.suite import Script
from rag_engine.llm.chat import Json

STYLE_ROOM = 2
"""Style replies get this many times the token limit, or the limit would hide a difference in length."""

Played = tuple[str, Script, list[Answer]]
"""An arm's name, a script, and a reply to each of its messages."""


async def play(arm: EvaluationArm, script: Script, params: Json) -> AsyncGenerator[Answer]:
    messages: list[Json] = [dict(message) for message in script.history]
    if script.probe in STYLE_SLIDER:
        params = {**params, "max_tokens": params["max_tokens"] * STYLE_ROOM}
    for number, message in enumerate(script.messages):
        messages.append({"role": "user", "content": message})
        if number == 0 and script.planted:
            answer = Answer(text=script.planted, model_calls=0)
        else:
            answer = await arm.answer(script, list(messages), params)
        messages.append({"role": "assistant", "content": answer.text})
        yield answer


async def play_all(
    arms: Mapping[str, EvaluationArm],
    scripts: Sequence[Script],
    params: Json,
    concurrency: int,
    on_turn: Callable[[int, int], None],
) -> list[Played]:
    """`on_turn` is told the turns done and their total. The first error stops every conversation."""
    played: list[Played] = [(name, script, []) for script in scripts for name, arm in arms.items() if arm.takes(script)]
    waiting, done, total = iter(played), 0, sum(len(script.messages) for _, script, _ in played)

    async def work() -> None:
        nonlocal done
        for name, script, answers in waiting:
            async for answer in play(arms[name], script, params):
                answers.append(answer)
                done += 1
                on_turn(done, total)

    on_turn(done, total)
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(concurrency, len(played))):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return played
