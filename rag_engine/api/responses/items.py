"""The items of a conversation, and the chat messages that they stand for."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, model_validator

from rag_engine.api.document_text import document_part
from rag_engine.api.responses.text_files import text_of_file
from rag_engine.api.translation import chat_call, chat_content, given, of_type, text_as_part, with_reasoning
from rag_engine.llm.chat import Json


class TextPart(BaseModel):
    type: Literal["input_text", "output_text"]
    text: str

    def as_chat(self) -> Json:
        return {"type": "text", "text": self.text}


class RefusalPart(BaseModel):
    type: Literal["refusal"]
    refusal: str

    def as_chat(self) -> Json:
        return {"type": "text", "text": self.refusal}


class ImagePart(BaseModel):
    type: Literal["input_image"]
    image_url: str | None = None
    detail: str | None = None

    @model_validator(mode="after")
    def _has_a_url(self) -> "ImagePart":
        if not self.image_url:
            raise ValueError("a picture needs image_url; file_id is not supported")
        return self

    def as_chat(self) -> Json:
        return {"type": "image_url", "image_url": given(url=self.image_url, detail=self.detail)}


class FilePart(BaseModel):
    type: Literal["input_file"]
    file_data: str | None = None
    file_id: str | None = None
    filename: str | None = None

    @model_validator(mode="after")
    def _has_a_file(self) -> "FilePart":
        if not (self.file_data or self.file_id):
            raise ValueError("a file needs file_data or file_id; file_url is not supported")
        return self

    def as_chat(self) -> Json:
        if self.file_data and (text := text_of_file(self.file_data, self.filename or "")) is not None:
            return document_part(self.filename, text)
        return {"type": "file", "file": self.model_dump(exclude={"type"}, exclude_none=True)}


Part = Annotated[
    TextPart | RefusalPart | ImagePart | FilePart,
    Field(discriminator="type"),
    of_type("input_text", "output_text", "refusal", "input_image", "input_file"),
]
Parts = Annotated[list[Part], text_as_part("input_text")]


class MessageItem(BaseModel):
    type: Literal["message"]
    role: Literal["system", "developer", "user", "assistant"]
    content: Parts

    def as_chat(self) -> Json:
        return {"role": self.role, "content": _content(self.content)}


class CallItem(BaseModel):
    type: Literal["function_call"]
    call_id: str
    name: str
    arguments: str

    def as_chat(self) -> Json:
        call = chat_call(self.call_id, self.name, self.arguments)
        return {"role": "assistant", "content": None, "tool_calls": [call]}


class CallOutputItem(BaseModel):
    type: Literal["function_call_output"]
    call_id: str
    output: Parts

    def as_chat(self) -> Json:
        return {"role": "tool", "tool_call_id": self.call_id, "content": _content(self.output)}


class ReasoningPart(BaseModel):
    text: str = ""


class ReasoningItem(BaseModel):
    """Its words are left out of a dump, since a stored response holds no reasoning."""

    type: Literal["reasoning"]
    content: list[ReasoningPart] | None = Field(default=None, exclude=True)
    encrypted_content: str | None = Field(default=None, exclude=True)

    @property
    def ours(self) -> str:
        """Another service's reasoning is encrypted or only a summary, and means nothing to our model."""
        return "" if self.encrypted_content else "".join(part.text for part in self.content or ())


Item = Annotated[
    MessageItem | CallItem | CallOutputItem | ReasoningItem,
    Field(discriminator="type"),
    of_type("message", "function_call", "function_call_output", "reasoning", default="message"),
]
ITEMS = TypeAdapter(list[Item])


def chat_messages(items: Iterable[Item]) -> list[Json]:
    """Reasoning goes with the words or the call that follow it."""
    messages: list[Json] = []
    thoughts: list[str] = []
    for item in items:
        if isinstance(item, ReasoningItem):
            thoughts.append(item.ours)
        else:
            messages.append(with_reasoning(item.as_chat(), thoughts))
            thoughts = []
    return messages


def _content(parts: Iterable[Part]) -> str | list[Json]:
    return chat_content([part.as_chat() for part in parts])
