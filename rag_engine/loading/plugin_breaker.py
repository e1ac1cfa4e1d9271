"""Keeps a plugin that hangs from holding up one turn after another."""

import contextvars
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from time import monotonic
from typing import TypeVar
from weakref import WeakKeyDictionary

from rag_engine.loading.plugin_set import PluginSet

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 60.0
LONGEST_PAUSE_SECONDS = 3600.0
_BUILT_IN = "rag_plugins."


class PluginBreaker:
    """A call that takes too long is abandoned, and the plugin skipped for a pause that doubles with each relapse."""

    def __init__(self, timeout: float, clock: Callable[[], float] = monotonic) -> None:
        self._timeout = timeout
        self._clock = clock
        self._pause = FIRST_PAUSE_SECONDS
        self._skipped_until = -math.inf
        self._lock = threading.Lock()

    def call(self, hook: Callable[[], T]) -> T:
        if self._clock() < self._skipped_until:
            raise TimeoutError("skipped for now, since it hung on an earlier call (PLUGIN_TIMEOUT)")
        result: Future[T] = Future()
        # Python cannot stop a thread. This one is a daemon, and not a pool's, so it cannot keep the process alive.
        arguments = (_fulfil, result, hook)
        threading.Thread(target=contextvars.copy_context().run, args=arguments, name="rag-plugin", daemon=True).start()
        if not wait([result], self._timeout).done:
            self._trip()
            raise TimeoutError(f"no answer within {self._timeout:g} s (PLUGIN_TIMEOUT)")
        return result.result()

    def _trip(self) -> None:
        with self._lock:
            if (since := (now := self._clock()) - self._skipped_until) >= 0:
                relapsed = since < LONGEST_PAUSE_SECONDS
                self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS) if relapsed else FIRST_PAUSE_SECONDS
                self._skipped_until = now + self._pause


_breakers: WeakKeyDictionary[PluginSet, dict[str, PluginBreaker]] = WeakKeyDictionary()


def call_plugin(policy: PluginSet, name: str, hook: Callable[[], T]) -> T:
    """The built-in plugins are called directly: they are on every turn's path, and may be loading a model."""
    if type(policy.plugins[name]).__module__.startswith(_BUILT_IN):
        return hook()
    breakers = _breakers.setdefault(policy, {})
    return breakers.setdefault(name, PluginBreaker(policy.settings.plugin_timeout)).call(hook)


def _fulfil(result: Future[T], hook: Callable[[], T]) -> None:
    try:
        result.set_result(hook())
    except BaseException as error:
        result.set_exception(error)
