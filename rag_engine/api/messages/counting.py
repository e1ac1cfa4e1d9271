"""Estimates a request's input tokens. A chat completion server counts them only once it has answered."""

import json
from math import ceil

from rag_engine.api.translation import REASONING
from rag_engine.llm.chat import Json, text_of

BYTES_PER_TOKEN = 3
"""Fewer than English prose has, since clients count in order to stay under a limit."""
MESSAGE_TOKENS = 4
ATTACHMENT_TOKENS = 1_600
"""For a picture or a file, whose size in base64 says little about its tokens."""


def estimated_tokens(chat: Json) -> int:
    """`chat` is a request for a chat completion."""
    messages = chat["messages"]
    structures = [chat.get("tools"), chat.get("response_format"), *(each.get("tool_calls") for each in messages)]
    texts = [*map(text_of, messages), *(json.dumps(each, ensure_ascii=False) for each in structures if each)]
    texts += [each.get(REASONING, "") for each in messages]
    parts = [part for each in messages if isinstance(each["content"], list) for part in each["content"]]
    return (
        ceil(sum(len(text.encode()) for text in texts) / BYTES_PER_TOKEN)
        + MESSAGE_TOKENS * len(messages)
        + ATTACHMENT_TOKENS * sum(part["type"] != "text" for part in parts)
    )
