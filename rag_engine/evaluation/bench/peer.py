"""NeMo Guardrails as a peer: one input and one output rail, both regular expressions, before an instant model."""

import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any

import httpx2

from rag_engine.errors import BadInput, RagEngineError
from rag_engine.evaluation.bench.common import ANSWER, BenchFigure, calm_messages
from rag_engine.evaluation.bench.stand_in import stand_in
from rag_engine.llm.chat import Json

_TARGETS = {1: 0.5, 20: 0.1}
"""Our overhead as a share of LLMRails', by turn."""


def require_nemo() -> None:
    if find_spec("nemoguardrails") is None:
        raise BadInput("--nemo needs NeMo Guardrails: pip install nemoguardrails==0.24.1")


def _config(url: str) -> Json:
    patterns = {"patterns": [r"\bforbidden\b"]}
    return {
        "models": [
            {"type": "main", "engine": "openai", "model": "bench", "parameters": {"base_url": url, "api_key": "-"}}
        ],
        "rails": {
            "config": {"regex_detection": {"input": patterns, "output": patterns}},
            "input": {"flows": ["regex check input"]},
            "output": {"flows": ["regex check output"]},
        },
    }


async def nemo(ours: Mapping[int, float], rounds: int) -> list[BenchFigure]:
    """A peer's overhead is its time less that of a plain request to the same model."""
    os.environ["NEMO_GUARDRAILS_NO_USAGE_STATS"] = "1"
    from nemoguardrails import LLMRails, RailsConfig
    from nemoguardrails.guardrails.iorails import IORails

    async with stand_in() as model, httpx2.AsyncClient(trust_env=False) as client:
        config = partial(RailsConfig.from_content, config=_config(model.url))

        async def plain(messages: list[Json]) -> Any:
            response = await client.post(f"{model.url}/chat/completions", json={"messages": messages})
            return response.json()["choices"][0]["message"]

        floor = await _by_turn(plain, rounds)
        peers = {"LLMRails": await _by_turn(LLMRails(config()).generate_async, rounds)}
        async with IORails(config()) as light:
            peers["IORails"] = await _by_turn(light.generate_async, rounds)

    figures = []
    for name, times in peers.items():
        for turn, target in _TARGETS.items():
            theirs = times[turn] - floor[turn]
            figures.append(BenchFigure(f"NeMo {name} overhead, turn {turn}", theirs, "ms"))
            if theirs > 0:  # It can be quicker than the plain request, whose HTTP client is another.
                limit = target if name == "LLMRails" else None
                figures.append(BenchFigure(f"Ours against {name}, turn {turn}", ours[turn] / theirs, "times", limit))
    return figures


async def _by_turn(generate: Callable[..., Awaitable[Any]], rounds: int) -> dict[int, float]:
    messages, times = calm_messages(5), defaultdict[int, list[float]](list)
    for _ in range(rounds):
        history: list[Json] = []
        for turn in range(1, max(_TARGETS) + 1):
            history.append({"role": "user", "content": next(messages)})
            started = perf_counter()
            reply = await generate(messages=history)
            times[turn].append((perf_counter() - started) * 1000)
            if reply["content"] != ANSWER:
                raise RagEngineError(f"the peer did not pass the model's reply on: {reply}")
            history.append({"role": "assistant", "content": ANSWER})
    return {turn: median(each) for turn, each in times.items()}
