"""A controller above any chat model: personas that hold under pressure and change for a good reason."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rag_engine.controller import Controller
    from rag_engine.errors import RagEngineError
    from rag_engine.memory.context import Query
    from rag_engine.policy.decision import ActionClass, Decision
    from rag_engine.policy.reply import Fact
    from rag_engine.policy.schemas import Sliders
    from rag_engine.runtime.request import TurnResult

__all__ = ["ActionClass", "Controller", "Decision", "Fact", "Query", "RagEngineError", "Sliders", "TurnResult"]

# Imported on first use, so that `rag_engine.policy` and the command line do not load the whole service.
_HOMES = {
    "ActionClass": "policy.decision",
    "Controller": "controller",
    "Decision": "policy.decision",
    "Fact": "policy.reply",
    "Query": "memory.context",
    "RagEngineError": "errors",
    "Sliders": "policy.schemas",
    "TurnResult": "runtime.request",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
