"""Puts a conversation in the form that every OpenAI-compatible server takes."""

from itertools import groupby

from rag_engine.llm.chat import Json, text_of

_ATTACHMENTS = ("image_url", "file", "input_audio")
_MOVED = "(The result's attachments are in the next user message.)"


def portable(messages: list[Json]) -> list[Json]:
    """Some servers reject the role `developer`, and the protocol allows only text in a tool's result."""
    sent: list[Json] = []
    for role, run in groupby(messages, key=lambda message: message.get("role")):
        group = [{**message, "role": "system"} if role == "developer" else message for message in run]
        sent += _with_attachments_after(group) if role == "tool" else group
    return sent


def _with_attachments_after(results: list[Json]) -> list[Json]:
    """No other message may come between the results of one reply's calls."""
    texts: list[Json] = []
    moved: list[Json] = []
    for result in results:
        parts = content if isinstance(content := result.get("content"), list) else []
        if attached := [part for part in parts if part.get("type") in _ATTACHMENTS]:
            label = f"From the tool call {result.get('tool_call_id')}, not from the user:"
            moved += [{"type": "text", "text": label}, *attached]
        texts.append({**result, "content": f"{text_of(result)}\n{_MOVED}".lstrip()} if attached else result)
    return [*texts, {"role": "user", "content": moved}] if moved else texts
