"""A controller above any chat model: personas that hold under pressure and change for a good reason.

This is the face for applications. Plugins have `rag_engine.hooks`, and tests `rag_engine.testing`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rag_engine.controller import Controller
    from rag_engine.dry_run import new_turn, open_policy
    from rag_engine.errors import RagEngineError
    from rag_engine.hook_runner import HookRunner
    from rag_engine.memory.context import Query
    from rag_engine.policy.conversation import ConversationState
    from rag_engine.policy.decision import ActionClass, Decision
    from rag_engine.policy.presets import default_definition
    from rag_engine.policy.reply import Candidate, Fact
    from rag_engine.policy.schemas import Message, Scope, Sliders
    from rag_engine.runtime.request import TurnResult
    from rag_engine.settings import load_settings

__all__ = [
    "ActionClass",
    "Candidate",
    "Controller",
    "ConversationState",
    "Decision",
    "Fact",
    "HookRunner",
    "Message",
    "Query",
    "RagEngineError",
    "Scope",
    "Sliders",
    "TurnResult",
    "default_definition",
    "load_settings",
    "new_turn",
    "open_policy",
]

# Imported on first use, so that `rag_engine.policy` and the command line do not load the whole service.
_HOMES = {
    "controller": ("Controller",),
    "dry_run": ("new_turn", "open_policy"),
    "errors": ("RagEngineError",),
    "hook_runner": ("HookRunner",),
    "memory.context": ("Query",),
    "policy.conversation": ("ConversationState",),
    "policy.decision": ("ActionClass", "Decision"),
    "policy.presets": ("default_definition",),
    "policy.reply": ("Candidate", "Fact"),
    "policy.schemas": ("Message", "Scope", "Sliders"),
    "runtime.request": ("TurnResult",),
    "settings": ("load_settings",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
