"""The result that is kept for a request with an idempotency key. It holds no copy of a memory or a card."""

from dataclasses import replace
from functools import reduce

from pydantic import TypeAdapter

from rag_engine.errors import Conflict
from rag_engine.memory.card_prompt import standing_lines
from rag_engine.memory.notes import quoted_notes
from rag_engine.policy.schemas import JsonObject
from rag_engine.runtime.dialogue import digest
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import TurnRequest, TurnResult
from rag_engine.storage.quotations import DELETED
from rag_engine.storage.references import as_references

_RESULT = TypeAdapter(TurnResult)
_NOTES, _CARDS = "\ufff9notes\ufffb", "\ufff9cards\ufffb"
"""Where they stood in the prompt."""


def earlier_result(engine: Engine, request: TurnRequest) -> TurnResult | None:
    """What a request with the same idempotency key was answered, with its memories and cards as they are now."""
    key, scope = request.idempotency_key, request.scope
    earlier = engine.turns.with_key(scope, key) if key and not request.leaves_no_text else None
    if earlier is None:
        return None
    if earlier.state.request_digest != digest_of(request):
        raise Conflict("Idempotency-Key: this key was used for another message")
    if earlier.state.result is None:
        raise Conflict("Idempotency-Key: the answer that this key got has been regenerated since")
    kept, references = _RESULT.validate_python(earlier.state.result), engine.stores.references
    resolved = references.resolve(scope.user_id, kept.context.facts, with_payloads=True)
    facts = tuple(fact for fact in resolved if fact.text != DELETED)
    standing = standing_lines(engine.stores.cards.current(scope)) if _CARDS in kept.system_prompt else ()
    return replace(
        kept,
        context=kept.context.but(facts=facts, standing=standing),
        system_prompt=kept.system_prompt.replace(_CARDS, "\n".join(standing)).replace(_NOTES, quoted_notes(facts)),
        trace=kept.trace.but(facts=references.resolve(scope.user_id, kept.trace.facts)),
    )


def to_keep(result: TurnResult) -> JsonObject:
    """Without the hints too, since a request's overlay is never stored."""
    context = result.context
    cuts = {
        quoted_notes(context.facts): _NOTES,
        "\n".join(context.standing): _CARDS,
        **dict.fromkeys(context.hints, ""),
    }
    kept = replace(
        result,
        context=context.but(facts=as_references(context.facts, context.facts), standing=(), hints=()),
        system_prompt=reduce(lambda text, cut: text.replace(cut, cuts[cut]), filter(None, cuts), result.system_prompt),
        trace=result.trace.but(facts=as_references(result.trace.facts, context.facts)),
    )
    dumped: JsonObject = _RESULT.dump_python(kept, mode="json")
    return dumped


def digest_of(request: TurnRequest) -> str:
    return digest(request.thread_id, request.message, request.messages)
