"""The operator's settings for the digest, its salt, and its daily files."""

import os
import secrets
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from rag_engine.errors import SettingsError
from rag_engine.turn import LIVE, SHADOW
from rag_plugins.resonance.digest import DigestLine, Format, serialise
from rag_plugins.resonance.store import Store

CATCH_UP_DAYS = 30
"""How far back missing files are written, after the server has been down."""
SALT_FILE = "resonance.salt"
MIN_SALT_CHARS = 16


class ReportSettings(BaseSettings):
    """From the server's environment alone: no request, persona or experiment can switch reporting on."""

    model_config = SettingsConfigDict(frozen=True, env_ignore_empty=True)

    reporting_enabled: bool = False
    report_mode: Literal["off", "daily"] = "off"
    report_format: Format = "csv"
    report_dir: Path | None = None
    report_salt: SecretStr | None = Field(default=None, min_length=MIN_SALT_CHARS)

    @field_validator("reporting_enabled", "report_mode", "report_format", mode="before")
    @classmethod
    def _folded(cls, value: object) -> str:
        return str(value).strip().lower()


class Reporter:
    def __init__(self, store: Store, data_dir: Path) -> None:
        try:
            self._settings = ReportSettings()
        except ValidationError as error:
            first = error.errors()[0]
            raise SettingsError(f"{str(first['loc'][0]).upper()}: {first['msg']}") from None
        self._store = store
        self._data_dir = data_dir.expanduser()

    @property
    def enabled(self) -> bool:
        return self._settings.reporting_enabled and self._settings.report_mode == "daily"

    def lines(self, day: date, lane: str) -> list[DigestLine]:
        """Sorted by hash, since the order of activity would hint at who is who."""
        lines = [DigestLine.of(day, container, self._salt) for container in self._store.active_on(day, lane)]
        return sorted(lines, key=lambda line: line.container)

    def write_missing(self, today: date) -> None:
        """One file for each finished day with any activity. A file is never written twice."""
        folder = (self._settings.report_dir or self._data_dir / "reports").expanduser()
        form = self._settings.report_format
        for day in days_until(today - timedelta(days=1), CATCH_UP_DAYS):
            for lane, prefix in ((LIVE, "resonance"), (SHADOW, "resonance-shadow")):
                path = folder / f"{prefix}-{day}.{form}"
                if not path.exists() and (lines := self.lines(day, lane)):
                    _write_whole(path, serialise(lines, form))

    @cached_property
    def _salt(self) -> bytes:
        if self._settings.report_salt:
            return self._settings.report_salt.get_secret_value().encode()
        path = self._data_dir / SALT_FILE
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                _write_whole(path, secrets.token_hex(), mode=0o600)
            return path.read_bytes()


def days_until(last: date, count: int) -> list[date]:
    return [last - timedelta(days=back) for back in reversed(range(count))]


def _write_whole(path: Path, text: str, mode: int = 0o644) -> None:
    """Through a rename, so that no reader and no crash leaves half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.touch(mode)
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
