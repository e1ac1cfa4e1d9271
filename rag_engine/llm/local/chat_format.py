"""Between messages and a local model's tokens."""

import json
import re
from pathlib import Path

from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from rag_engine.llm.chat import Json, text_of
from rag_engine.textfiles import storable

OMISSION = "\n[…]\n"
_MOST_CHARS_PER_TOKEN = 16
_ESCAPED = re.compile("\0(\\d+)\0")


class ChatFormat:
    def __init__(self, folder: Path) -> None:
        chat = json.loads((folder / "chat.json").read_bytes())
        self.window: int = chat["window"]
        self._marks = {name: chat[name] for name in ("bos_token", "eos_token")}
        self._template = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(
            chat["template"]
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        # Special tokens come from the template alone: `_render` places them, and whatever is encoded is plain text.
        self._tokenizer.encode_special_tokens = True
        added = self._tokenizer.get_added_tokens_decoder().values()
        self._special = sorted((token.content for token in added if token.special), key=len, reverse=True)
        self._any_special = re.compile(f"({'|'.join(map(re.escape, self._special))})")

    def prompt(self, messages: list[Json], budget: int) -> list[str]:
        """At most `budget` tokens. The oldest exchanges go first, then the middle of the longest message."""
        turns = [_plain(message) for message in messages]
        for turn in turns:
            turn["content"] = _without_middle(turn["content"], budget * _MOST_CHARS_PER_TOKEN)
        system = [turn for turn in turns if turn["role"] == "system"]
        dialogue = [turn for turn in turns if turn["role"] != "system"]
        lead = [{"role": "system", "content": "\n\n".join(turn["content"] for turn in system)}] if system else []
        kept = self._latest(lead, dialogue, budget)
        while len(tokens := self._render(kept)) > budget:
            longest = max(kept, key=lambda turn: len(turn["content"]))
            size = len(longest["content"])
            if size <= 2 * len(OMISSION):
                return tokens[-budget:]
            share = max(0.5, 1 - (len(tokens) - budget) / len(self._encode(longest["content"])))
            longest["content"] = _without_middle(longest["content"], int(size * share) - len(OMISSION))
        return tokens

    def text(self, token_ids: list[int]) -> str:
        text: str = self._tokenizer.decode(token_ids, skip_special_tokens=True)
        return text

    def _latest(self, lead: list[Json], dialogue: list[Json], budget: int) -> list[Json]:
        """The last exchange, and as many whole ones before it as fit."""
        starts = [0, *(index for index, turn in enumerate(dialogue) if index and turn["role"] == "user")]
        kept = dialogue[starts.pop() :]
        while starts and len(self._render(lead + (more := dialogue[starts.pop() :]))) <= budget:
            kept = more
        return lead + kept

    def _render(self, turns: list[Json]) -> list[str]:
        escaped = [{**turn, "content": self._any_special.sub(self._escape, turn["content"])} for turn in turns]
        text = self._template.render(messages=escaped, add_generation_prompt=True, **self._marks)
        tokens: list[str] = []
        for part in self._any_special.split(text):
            tokens += [part] if part in self._special else self._encode(_ESCAPED.sub(self._unescape, part))
        return tokens

    def _escape(self, match: re.Match[str]) -> str:
        return f"\0{self._special.index(match[0])}\0"

    def _unescape(self, match: re.Match[str]) -> str:
        return str(self._special[int(match[1])])

    def _encode(self, text: str) -> list[str]:
        tokens: list[str] = self._tokenizer.encode(text, add_special_tokens=False).tokens
        return tokens


def _plain(message: Json) -> Json:
    """One of the three roles that every chat template knows, with text that the tokenizer accepts."""
    role, text = message.get("role"), text_of(message)
    if role in ("tool", "function"):
        text = f"Tool result:\n{text}"
    elif calls := message.get("tool_calls"):
        text = f"{text}\nTool calls: {json.dumps(calls)}".lstrip()
    role = "system" if role in ("system", "developer") else "assistant" if role == "assistant" else "user"
    return {"role": role, "content": storable(text)}


def _without_middle(text: str, size: int) -> str:
    """A long paste has its question at the start or at the end."""
    if len(text) <= size:
        return text
    half = max(size - len(OMISSION), 0) // 2
    return text[:half] + OMISSION + text[len(text) - half :]
