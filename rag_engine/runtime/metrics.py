"""Prometheus metrics, all derived from traces. No label holds anything that a user chose: rules are their owner's."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest

from rag_engine.trace import Trace

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._turns = self._counter("turns", "Turns answered", "mode", "arm")
        self._decisions = self._counter("decisions", "Decisions by action class", "mode", "arm", "action_class")
        self._gate = self._counter("gate_outcomes", "Disputes by gate and outcome", "mode", "arm", "stance", "outcome")
        self._rules = self._counter(
            "rule_attempts", "Attempts on a rule, by result", "mode", "arm", "persona", "rule", "result"
        )
        self._fallbacks = self._counter("fallbacks", "Turns on which every candidate broke the Decision", "mode", "arm")
        self._model_calls = self._counter("model_calls", "Calls to the chat model", "mode", "arm")
        self._plugin_errors = self._counter("plugin_errors", "Contained faults of plugins", "plugin", "hook")
        self._failures = self._counter("turn_failures", "Turns that ended in an error", "code")
        self._latency = Histogram(
            "rag_hook_seconds", "Time per turn in each hook", ["hook"], buckets=_SECONDS, registry=self._registry
        )

    def observe(self, trace: Trace) -> None:
        policy = (trace.mode, trace.arm or "")
        self._turns.labels(*policy).inc()
        self._model_calls.labels(*policy).inc(trace.model_calls)
        self._fallbacks.labels(*policy).inc(trace.critic.fallback)
        if decision := trace.decision:
            self._decisions.labels(*policy, decision.action_class.value).inc()
            if decision.stance != "none":
                self._gate.labels(*policy, decision.stance, trace.outcome.result if trace.outcome else "none").inc()
        for attempt in trace.rules:
            self._rules.labels(*policy, trace.persona_id, attempt.rule, attempt.result).inc()
        for fault in trace.errors:
            self._plugin_errors.labels(fault.plugin, fault.hook).inc()
        for hook, milliseconds in trace.timings_ms.items():
            self._latency.labels(hook).observe(milliseconds / 1000)

    def failed(self, code: str) -> None:
        self._failures.labels(code).inc()

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"rag_{name}", meaning, labels, registry=self._registry)
