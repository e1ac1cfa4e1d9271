"""The one exception tree. Each message names its cause and is safe to show to the caller."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError


class RagEngineError(Exception):
    status = 500
    code = "internal_error"
    param: str | None = None
    """The request's field that is at fault."""
    retry_after: float | None = None
    """The seconds after which another try may succeed."""

    def about(self, param: str | None) -> Self:
        self.param = param
        return self


class SettingsError(RagEngineError):
    code = "bad_setting"


class PluginError(RagEngineError):
    code = "bad_plugin"


class BadInput(RagEngineError):
    status = 422
    code = "invalid_request"


class FileError(BadInput):
    def __init__(self, path: Path | str, line: int | None, cause: str) -> None:
        super().__init__(f"{path}:{line}: {cause}" if line else f"{path}: {cause}")


class TooLarge(BadInput):
    status = 413
    code = "too_large"


class Unauthorized(RagEngineError):
    status = 401
    code = "invalid_api_key"


class Forbidden(RagEngineError):
    status = 403
    code = "forbidden"


class NotFound(RagEngineError):
    status = 404
    code = "not_found"


class Conflict(RagEngineError):
    status = 409
    code = "conflict"


class Overloaded(RagEngineError):
    status = 429
    code = "overloaded"
    retry_after = 1


class ModelError(RagEngineError):
    """The model could not be reached, or gave no usable reply."""

    status = 502
    code = "model_unavailable"

    def __init__(self, message: str, upstream_status: int | None = None) -> None:
        super().__init__(message)
        self.upstream_status = upstream_status
        self.upstream_code: str | None = None
        self.upstream_type: str | None = None


class StoreUnavailable(RagEngineError):
    status = 503
    code = "store_unavailable"


class PolicyUnavailable(RagEngineError):
    status = 503
    code = "policy_unavailable"


def describe(error: ValidationError) -> str:
    """One line that names each bad field, without echoing its value."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
        for item in error.errors()[:5]
    )
