"""Calls hooks for one turn, so that a faulty plugin is named and contained."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar, get_type_hints

import pluggy
from opentelemetry.trace import StatusCode, get_current_span, get_tracer
from pydantic import TypeAdapter, ValidationError

from rag_engine.errors import describe
from rag_engine.hooks import TurnHooks
from rag_engine.loading.plugin_breaker import call_plugin
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.policy.decision import Decision
from rag_engine.settings import Mode
from rag_engine.stopwatch import Stopwatch
from rag_engine.textfiles import storable
from rag_engine.trace import Fault
from rag_engine.turn import Turn

logger = logging.getLogger(__name__)
_tracer = get_tracer("rag_engine")

T = TypeVar("T")
Spec = Callable[..., T | None]
"""A method of `TurnHooks`. It names the hook and gives its result a type."""

_RESULTS: dict[str, TypeAdapter[Any]] = {
    name: TypeAdapter(get_type_hints(spec)["return"]) for name, spec in vars(TurnHooks).items() if callable(spec)
}


class HookRunner:
    def __init__(self, policy: PluginSet, stopwatch: Stopwatch | None = None, mode: Mode | None = None) -> None:
        self.policy = policy
        self.mode = mode or policy.mode
        self.stopwatch = stopwatch or Stopwatch()
        self.faults: list[Fault] = []
        self.degraded = False
        self._frozen: Decision | None = None
        self._unjudged: Fault | None = None

    @property
    def active(self) -> bool:
        """No hook fires in mode `off`, or once the policy has failed."""
        return self.mode != "off" and not self.degraded

    @property
    def enforcing(self) -> bool:
        return self.active and self.mode == "enforce"

    @property
    def crippling_fault(self) -> Fault | None:
        """The one that left the turn without a reading or a Decision, or a contested reply unjudged."""
        return self.faults[-1] if self.degraded else self._unjudged

    def collect(self, spec: Spec[T], **arguments: Any) -> Iterator[tuple[str, T]]:
        """Each plugin's name and answer. It is lazy: stop early, and later plugins are not called."""
        for implementation in self._implementations(spec):
            if (result := self._call(implementation, spec, arguments)) is not None:
                yield implementation.plugin_name, result

    def in_order(self, spec: Spec[T], turn: Turn, apply: Callable[[Turn, str, T], Turn]) -> Turn:
        """Applies each answer to the turn before the next plugin sees it."""
        for implementation in self._implementations(spec):
            if (result := self._call(implementation, spec, {"turn": turn})) is not None:
                turn = apply(turn, implementation.plugin_name, result)
        return turn

    def finalize(self, turn: Turn, text: str) -> str:
        """Each plugin gets the text as the one before left it. None may leave it empty."""
        for implementation in self._implementations(TurnHooks.finalize):
            result = self._call(implementation, TurnHooks.finalize, {"turn": turn, "text": text})
            text = result if result and result.strip() else text
        return text

    def freeze(self, decision: Decision) -> None:
        self._frozen = decision.model_copy(deep=True) if self.active else None

    def blame(self, plugin: str, spec: Spec[Any], error: str) -> Fault:
        fault = Fault(plugin=plugin, hook=spec.__name__, error=self.policy.settings.redact(storable(error))[:500])
        if fault not in self.faults:
            self.faults.append(fault)
            logger.warning("plugin %s failed in %s: %s", plugin, fault.hook, fault.error)
        return fault

    def failed_in(self, spec: Spec[Any]) -> bool:
        return any(fault.hook == spec.__name__ for fault in self.faults)

    def degrade_if_failed(self, spec: Spec[Any]) -> None:
        """For a hook that nobody answered: that is a failure if a plugin tried to."""
        self.degraded |= self.failed_in(spec)

    def next_turn(self) -> None:
        """Readies the runner for another turn of a dry run. The faults stay on record."""
        self.degraded, self._frozen, self._unjudged = False, None, None

    def _implementations(self, spec: Spec[Any]) -> list[pluggy.HookImpl]:
        return self.policy.implementations(spec.__name__) if self.active else []

    def _call(self, implementation: pluggy.HookImpl, spec: Spec[T], arguments: dict[str, Any]) -> T | None:
        plugin = implementation.plugin_name
        wanted = (*implementation.argnames, *implementation.kwargnames)
        hook = partial(implementation.function, **{name: arguments[name] for name in wanted if name in arguments})
        span = _hook_span(plugin, spec.__name__) if get_current_span().is_recording() else nullcontext()
        try:
            with self.stopwatch.timing(spec.__name__), span:
                result = call_plugin(self.policy, plugin, hook)
        except Exception as error:
            logger.debug("traceback of plugin %s", plugin, exc_info=True)
            fault = self.blame(plugin, spec, f"{type(error).__name__}: {error}")
            if spec in (TurnHooks.examine, TurnHooks.settle):
                self._unjudged = fault
            return None
        finally:
            self._restore_decision(plugin, spec, arguments.get("turn"))
        return None if result is None else self._checked(plugin, spec, result)

    def _checked(self, plugin: str, spec: Spec[T], result: object) -> T | None:
        """The result rebuilt from its data, which catches values that were set without validation."""
        adapter: TypeAdapter[T] = _RESULTS[spec.__name__]
        try:
            adapter.validate_python(result, strict=True)
            return adapter.validate_python(adapter.dump_python(result, warnings=False))  # type: ignore[arg-type]
        except ValidationError as error:
            self.blame(plugin, spec, f"returned an invalid {type(result).__name__}: {describe(error)}")
            return None

    def _restore_decision(self, plugin: str, spec: Spec[Any], turn: Turn | None) -> None:
        if turn is not None and self._frozen is not None and turn.decision != self._frozen:
            object.__setattr__(turn, "decision", self._frozen.model_copy(deep=True))
            self.blame(plugin, spec, "changed the Decision after govern; it was restored")


@contextmanager
def _hook_span(plugin: str, hook: str) -> Iterator[None]:
    """Without an error's message, which may quote the user."""
    with _tracer.start_as_current_span(
        f"{hook} {plugin}",
        attributes={"rag.hook": hook, "rag.plugin": plugin},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except Exception as error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(StatusCode.ERROR)
            raise
