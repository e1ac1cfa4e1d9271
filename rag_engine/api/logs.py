"""Logs as text or JSON lines, each with the trace id of its request."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from rag_engine.settings import Settings

current_trace_id: ContextVar[str] = ContextVar("trace_id", default="")


class _Formatter(logging.Formatter):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "trace_id": current_trace_id.get(),
            "message": self._settings.redact(super().format(record)),
        }
        if self._settings.rag_log_format == "json":
            return json.dumps(fields)
        return " ".join(value for name, value in fields.items() if value and name != "logger")


def configure_logs(settings: Settings) -> None:
    """Takes charge of our own loggers alone, and leaves them be if the application has set up logging."""
    if logging.getLogger().handlers:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings))
    for name in ("rag_engine", "rag_plugins"):
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.setLevel(settings.rag_log_level.upper())
