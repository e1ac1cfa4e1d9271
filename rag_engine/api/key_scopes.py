"""The scope of key that a route needs. Give one of these as its `openapi_extra`."""

from typing import Any

SCOPE_FIELD = "x-key-scope"

OPEN: dict[str, Any] = {SCOPE_FIELD: "open"}
"""It holds no data, and needs no key."""
CHAT: dict[str, Any] = {SCOPE_FIELD: "chat"}
ADMIN: dict[str, Any] = {SCOPE_FIELD: "admin"}
