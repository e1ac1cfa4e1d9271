"""The environment, read once and validated at start."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from rag_engine.errors import SettingsError

Mode = Literal["off", "report", "enforce"]

_PASSWORD = re.compile(r"://[^/:@]*:([^@]+)@")
_SHORTEST_SECRET = 5  # Local servers take placeholders such as "none", which are also ordinary words.


def _folded(value: object) -> object:
    return str(value).strip().lower()


def _names(value: object) -> object:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _http_url(value: str) -> str:
    parts = urlsplit(value.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be a URL that starts with http:// or https://")
    return value.strip()


Folded = BeforeValidator(_folded)
Flag = Annotated[bool, Folded]
Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_names)]
Url = Annotated[str, AfterValidator(_http_url)]


class Settings(BaseSettings):
    """Each field is the environment variable of the same name in capitals; docs/settings.md explains them."""

    model_config = SettingsConfigDict(frozen=True, env_ignore_empty=True, allow_inf_nan=False)

    policy_mode: Annotated[Mode, Folded] = "off"
    policy_debug: Flag = False
    policy_candidates: Annotated[Literal["auto", "1", "2", "3"], Folded] = "auto"
    policy_self_check: Flag = True
    policy_on_error: Annotated[Literal["open", "closed"], Folded] = "open"
    plugin_timeout: float = Field(default=10, gt=0, le=86_400)
    policy_experiment: Path | None = None
    policy_prompt_budget: int = Field(default=24_000, gt=0)

    openai_base_url: Url | None = None
    openai_api_key: SecretStr | None = None
    chat_model: str | None = None
    judge_model: str | None = None
    local_model: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    local_max_tokens: int = Field(default=256, gt=0)
    model_timeout: float = Field(default=120, gt=0)
    turn_timeout: float | None = Field(default=None, gt=0)
    model_retries: int = Field(default=2, ge=0, le=10)
    model_max_tokens_field: Annotated[Literal["max_tokens", "max_completion_tokens"], Folded] | None = None
    embed_model: str = "local"

    rag_data_dir: Path = Path("rag-data")
    rag_personas_dir: Path | None = None
    rag_cache_dir: Path = Field(default_factory=lambda: Path.home() / ".cache" / "rag-engine")
    postgres_dsn: SecretStr | None = None
    qdrant_url: Url | None = None
    qdrant_api_key: SecretStr | None = None
    rag_trace_retention_days: float = Field(default=30, ge=0)

    retrieve_top_k: int = Field(default=8, gt=0, le=100)
    retrieve_threshold: float = Field(default=0.30, ge=-1, le=1)
    rag_corpus_denylist: Names = ()
    rag_corpus_prefix_allow: str = ""
    rag_history_turns: int = Field(default=12, ge=0, le=200)
    vb_tag_source_normalize: Flag = False
    vb_tag_topics: Names = ()

    rag_api_key: SecretStr | None = None
    rag_allowed_hosts: Names = ()
    rag_max_backlog: int = Field(default=64, gt=0)
    rag_url: Url | None = None
    rag_log_level: Annotated[Literal["debug", "info", "warning", "error"], Folded] = "info"
    rag_log_format: Annotated[Literal["text", "json"], Folded] = "text"

    @field_validator("postgres_dsn")
    @classmethod
    def _is_postgres(cls, dsn: SecretStr | None) -> SecretStr | None:
        if dsn and not dsn.get_secret_value().startswith(("postgres://", "postgresql://", "postgresql+")):
            raise ValueError("must start with postgres:// or postgresql://")
        return dsn

    @property
    def uses_local_model(self) -> bool:
        return self.openai_base_url is None and self.openai_api_key is None

    def redact(self, text: str) -> str:
        """The text without any key or password of ours."""
        keys = (self.openai_api_key, self.qdrant_api_key, self.rag_api_key)
        dsn = self.postgres_dsn.get_secret_value() if self.postgres_dsn else None
        urls = filter(None, (dsn, self.openai_base_url, self.qdrant_url, self.rag_url))
        passwords = [password for url in urls for password in _PASSWORD.findall(url)]
        for secret in (*(key.get_secret_value() for key in keys if key), *passwords):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "***")
        return text


def load_settings(**overrides: Any) -> Settings:
    """Overrides outrank the environment."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise SettingsError(f"{str(first['loc'][0]).upper()}: {cause}") from None
