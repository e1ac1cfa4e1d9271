"""OpenTelemetry spans for turns and model calls, in the GenAI conventions. None holds a message or a user's id."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from opentelemetry.trace import Span, SpanKind, StatusCode, get_tracer, use_span

from rag_engine.errors import RagEngineError
from rag_engine.llm.chat import ChatModel, ChatRequest, Completion
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.pending_reply import PendingReply
from rag_engine.runtime.request import TurnRequest, TurnResult

_tracer = get_tracer("rag_engine")
_REQUEST_FIELDS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")},
    **{"max_tokens": "max_tokens", "max_completion_tokens": "max_tokens", "n": "choice.count"},
}


async def in_turn_span(engine: Engine, request: TurnRequest, turn: Coroutine[Any, Any, TurnResult]) -> TurnResult:
    persona = request.scope.persona_id
    attributes = {**_operation("invoke_agent", engine.model), "gen_ai.agent.name": persona}
    span = _tracer.start_span(f"invoke_agent {persona}", attributes=attributes)
    with use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            result = await turn
        except BaseException as error:
            _failed(span, error)
            raise
        if span.is_recording():
            trace = result.trace
            _answered(span, result.completion)
            span.set_attributes(
                {"rag.trace_id": trace.trace_id, "rag.mode": trace.mode, "rag.degraded": trace.degraded}
            )
            if result.thread_id and not request.leaves_no_text:
                span.set_attribute("gen_ai.conversation.id", result.thread_id)
            if trace.decision:
                span.set_attribute("rag.action_class", trace.decision.action_class.value)
        return result


def in_call_span(
    model: ChatModel, purpose: str, request: ChatRequest, begin: Callable[[], PendingReply]
) -> PendingReply:
    name = str(request.params.get("model") or model.name)
    attributes = {**_operation("chat", model), "gen_ai.request.model": name, "rag.purpose": purpose}
    span = _tracer.start_span(f"chat {name}", kind=SpanKind.CLIENT, attributes=attributes)
    for field, attribute in _REQUEST_FIELDS.items():
        if isinstance(value := request.params.get(field), int | float):
            span.set_attribute(f"gen_ai.request.{attribute}", value)

    def end(task: asyncio.Task[Completion]) -> None:
        if task.cancelled():
            span.set_attribute("rag.cancelled", True)
        elif error := task.exception():
            _failed(span, error)
        else:
            _answered(span, task.result())
        span.end()

    with use_span(span):
        reply = begin()
    reply.task.add_done_callback(end)
    return reply


def _operation(name: str, model: ChatModel) -> dict[str, str]:
    return {"gen_ai.operation.name": name, "gen_ai.provider.name": getattr(model, "provider", "rag_engine")}


def _answered(span: Span, reply: Completion) -> None:
    span.set_attribute("gen_ai.response.finish_reasons", [reply.finish_reason])
    if reply.model:
        span.set_attribute("gen_ai.response.model", reply.model)
    for ours, theirs in (("prompt_tokens", "input_tokens"), ("completion_tokens", "output_tokens")):
        if isinstance(count := (reply.usage or {}).get(ours), int):
            span.set_attribute(f"gen_ai.usage.{theirs}", count)


def _failed(span: Span, error: BaseException) -> None:
    """Without the error's message, which may quote the request."""
    span.set_attribute("error.type", error.code if isinstance(error, RagEngineError) else type(error).__name__)
    span.set_status(StatusCode.ERROR)
