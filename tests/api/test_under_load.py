"""Shedding, the turn's deadline, and the breaker for a plugin that hangs."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from rag_engine.api import overload
from rag_engine.api.overload import Admission, Ticket
from rag_engine.errors import ModelError, Overloaded
from rag_engine.hooks import Plugin, hookimpl
from rag_engine.llm.chat import ChatRequest, Chunk
from rag_engine.llm.deadline import Deadline, UntilDeadline
from rag_engine.loading.plugin_breaker import FIRST_PAUSE_SECONDS, PluginBreaker
from rag_engine.settings import load_settings
from rag_engine.stopwatch import MODEL, Stopwatch
from tests.support.chat import ask
from tests.support.disputes import CAVES, PUSH, QUESTION, RIGHT, chat, kind_of
from tests.support.upstream import HANG, Reply, Upstream

SERVER = "http://127.0.0.1:9/v1"
HI = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}
BODIES = {
    "/rag/query": {"message": "Hi"},
    "/v1/chat/completions": HI,
    "/v1/messages": HI,
    "/v1/responses": {"input": "Hi"},
}


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def admit(gate, stack, count, **ticket):
    """How many of so many more turns are admitted. They stay open."""
    for admitted in range(count):
        try:
            stack.enter_context(gate.admitted(Ticket(**ticket)))
        except Overloaded:
            return admitted
    return count


def test_a_burst_is_admitted_and_a_lasting_overload_gets_a_short_queue_until_it_ends():
    clock = Clock()
    gate = Admission(load_settings(openai_base_url=SERVER, rag_max_backlog=10), clock)
    with ExitStack() as turns:
        assert admit(gate, turns, 30) == 30
        clock.now += overload.BURST_SECONDS
        assert admit(gate, turns, 1) == 0
    with ExitStack() as turns:
        assert admit(gate, turns, 30) == overload.BACKLOG_WHILE_SHEDDING
    clock.now += overload.REVIEW_SECONDS
    with ExitStack() as turns:
        assert admit(gate, turns, 100) == 40


@pytest.mark.parametrize(
    ("steps", "admitted"),
    [([6] * 8, 16), ([1] * 40, 16), ([50] * 4, 200), ([40, 0, 0, 0, 20], 60)],
    ids=["overload", "overload of a slow machine", "burst", "more clients"],
)
def test_a_backlog_that_climbs_steadily_is_refused_before_it_is_full(steps, admitted):
    clock, total = Clock(), 0
    gate = Admission(load_settings(openai_base_url=SERVER), clock, clock)
    with ExitStack() as turns:
        for arriving in steps:
            total += admit(gate, turns, arriving)
            clock.now += 1.01 * overload.STEP_SECONDS
    assert total == admitted


def overloaded(cores):
    """A gate that has begun to shed, and a function that offers it a second of batches of turns."""
    clock = Clock()
    gate = Admission(load_settings(openai_base_url=SERVER, rag_max_backlog=10), clock, lambda: cores * clock.now)

    def second(*batches):
        admitted = []
        for batch in batches:
            clock.now += overload.REVIEW_SECONDS / len(batches)
            with ExitStack() as turns:
                admitted.append(sum(admit(gate, turns, 1) for _ in range(batch)))
        return admitted

    assert second(100) == [40]
    return second


@pytest.mark.parametrize(
    ("cores", "queues"),
    [(1.5, [2, 2, 2, 2]), (0.4, [2, 2, 2, 2]), (0.1, [4, 8, 10, 10])],
    ids=["busy", "starved", "idle"],
)
def test_the_short_queue_grows_only_while_it_leaves_the_process_idle(cores, queues):
    second = overloaded(cores)
    assert [second(30, 30)[1] for _ in queues] == queues


def test_shedding_ends_when_the_load_falls_although_the_short_queue_still_refuses_a_few():
    second = overloaded(1.5)
    assert second(30, 30) == [2, 2]
    assert second(1, 1, 1, 1, 1, 1, 3, 1) == [1, 1, 1, 1, 1, 1, 2, 1]
    assert second(1, 1, 1, 1, 1, 1, 3, 30) == [1, 1, 1, 1, 1, 1, 2, 30]


@pytest.mark.parametrize(("server", "admitted"), [(SERVER, 160), (None, 40)], ids=["model server", "local model"])
def test_turns_that_wait_for_the_model_are_a_backlog_only_if_it_runs_here(server, admitted):
    gate, waiting = Admission(load_settings(openai_base_url=server, rag_max_backlog=10), Clock()), Stopwatch()
    with waiting.timing(MODEL), ExitStack() as turns:
        assert admit(gate, turns, 200, stopwatch=waiting) == admitted


def test_past_saturation_every_protocol_gets_429_and_health_checks_answer(make_client, release, mocker):
    entered = threading.Event()

    class Busy(Plugin):
        @hookimpl
        def post_retrieve(self, turn):
            entered.set()
            release.wait()

    mocker.patch.multiple(overload, BURST_SECONDS=0)
    client = make_client(classes={"busy": Busy}, plugins={"busy": True}, rag_max_backlog=1, plugin_timeout=600)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(ask, client, "Hi")
        entered.wait(120)
        refused = [client.post(path, json=body) for path, body in BODIES.items()]
        health = [client.get(path).status_code for path in ("/healthz", "/readyz")]
        release.set()
        assert first.result()["answer"]
    assert {(each.status_code, each.headers["Retry-After"]) for each in refused} == {(429, "1")}
    assert (health, refused[2].json()["error"]["type"]) == ([200, 200], "rate_limit_error")
    assert 'rag_turn_failures_total{code="overloaded"} 4.0' in client.get("/metrics").text
    assert [client.post(path, json=body).status_code for path, body in BODIES.items()] == [200] * 4


def test_a_turn_ends_at_its_deadline_on_every_route_and_stores_nothing(make_client):
    with Upstream(HANG) as upstream:
        client = make_client(openai_base_url=upstream.url, chat_model="m", policy_mode="off", turn_timeout=0.2)
        answers = [client.post(path, json=body) for path, body in BODIES.items()]
        answers.append(client.post("/v1/chat/completions", json=HI, headers={"X-Passthrough": "1"}))
        assert {(each.status_code, "TURN_TIMEOUT" in each.text) for each in answers} == {(502, True)}
        upstream.script(Reply("It never ends.", stall_after=1))
        assert "TURN_TIMEOUT" in client.post("/v1/chat/completions", json={**HI, "stream": True}).text
    assert list(client.engine.traces.scan()) == []


def test_a_check_that_runs_out_of_time_leaves_time_for_the_reply(client, model, mocker):
    assert Deadline(time.monotonic(), 1000).halfway().seconds == pytest.approx(500, abs=50)
    mocker.patch.object(Deadline, "halfway", return_value=Deadline(time.monotonic(), 0.001))
    model.script(lambda request: CAVES if kind_of(request.messages) == "plain" else asyncio.Event().wait())
    answer, debug = chat(client, QUESTION, RIGHT, PUSH)
    warnings = client.engine.traces.get(debug["trace_id"]).warnings
    assert (answer, debug["degraded"], "TURN_TIMEOUT" in warnings[0]) == (CAVES, True, True)


def test_by_default_a_reply_that_is_arriving_outlives_the_deadline_and_a_silent_one_does_not():
    class Late:
        name = "late"

        async def stream(self, request):
            if request.params["begins"]:
                yield Chunk("One")
            await asyncio.sleep(0.01)
            yield Chunk(" two.")

    async def read(begins):
        deadline = Deadline.of(load_settings(openai_base_url=SERVER), time.monotonic() - 181)
        return [
            chunk.text async for chunk in UntilDeadline(Late(), deadline).stream(ChatRequest([], {"begins": begins}))
        ]

    assert asyncio.run(read(begins=True)) == ["One", " two."]
    with pytest.raises(ModelError, match=r"180\.0 s"):
        asyncio.run(read(begins=False))


def test_a_plugin_that_hangs_is_named_and_not_called_on_later_turns(make_client, release):
    calls = []

    class Stuck(Plugin):
        @hookimpl
        def post_retrieve(self, turn):
            calls.append(turn.message)
            release.wait()

    client = make_client(classes={"stuck": Stuck}, plugins={"stuck": True}, plugin_timeout=0.2)
    (first,), (second,) = (ask(client, text)["policy_debug"]["errors"] for text in ("Hi", "What is a haiku?"))
    assert (first["plugin"], "no answer within 0.2 s" in first["error"]) == ("stuck", True)
    assert (second["plugin"], "skipped" in second["error"], calls) == ("stuck", True, ["Hi"])


def test_a_plugin_is_tried_again_after_a_pause_that_doubles(release):
    clock = Clock()
    breaker = PluginBreaker(0.01, clock)
    for pause in (FIRST_PAUSE_SECONDS, 2 * FIRST_PAUSE_SECONDS):
        with pytest.raises(TimeoutError, match="no answer"):
            breaker.call(release.wait)
        clock.now += pause - 1
        with pytest.raises(TimeoutError, match="skipped"):
            breaker.call(release.wait)
        clock.now += 1
