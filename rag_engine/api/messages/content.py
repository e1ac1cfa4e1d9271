"""The blocks that a message or a tool's result may hold, and the chat parts that they stand for."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from rag_engine.api.document_text import document_part
from rag_engine.api.translation import Unsupported, of_type, text_as_part
from rag_engine.llm.chat import Json

CONTENT_TYPES = ("text", "image", "document", "search_result")


class TextBlock(BaseModel):
    type: Literal["text"]
    text: str

    def as_parts(self) -> list[Json]:
        return [{"type": "text", "text": self.text}]


class InlineSource(BaseModel):
    type: Literal["base64", "text"]
    media_type: str
    data: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


class UrlSource(BaseModel):
    type: Literal["url"]
    url: str


class ImageBlock(BaseModel):
    type: Literal["image"]
    source: Annotated[InlineSource | UrlSource, Field(discriminator="type"), of_type("base64", "url")]

    def as_parts(self) -> list[Json]:
        return [{"type": "image_url", "image_url": {"url": self.source.url}}]


class ContentSource(BaseModel):
    type: Literal["content"]
    content: Annotated[
        list[Annotated[TextBlock | ImageBlock, Field(discriminator="type"), of_type("text", "image")]],
        text_as_part("text"),
    ]


class DocumentBlock(BaseModel):
    type: Literal["document"]
    source: Annotated[InlineSource | ContentSource, Field(discriminator="type"), of_type("base64", "text", "content")]
    title: str | None = None
    context: str | None = None
    citations: Json | None = None

    def as_parts(self) -> list[Json]:
        _refuse_citations(self.citations)
        if isinstance(self.source, ContentSource):
            texts = [block.text for block in self.source.content if isinstance(block, TextBlock)]
            pictures = parts_of(block for block in self.source.content if isinstance(block, ImageBlock))
            return [document_part(self.title, self.context, *texts), *pictures]
        if self.source.type == "text":
            return [document_part(self.title, self.context, self.source.data)]
        file = {"type": "file", "file": {"filename": self.title or "document.pdf", "file_data": self.source.url}}
        return [document_part(self.context), file] if self.context else [file]


class SearchResultBlock(BaseModel):
    type: Literal["search_result"]
    source: str
    title: str
    content: list[Annotated[TextBlock, of_type("text")]]
    citations: Json | None = None

    def as_parts(self) -> list[Json]:
        _refuse_citations(self.citations)
        return [document_part(self.title, self.source, *(block.text for block in self.content))]


Content = TextBlock | ImageBlock | DocumentBlock | SearchResultBlock


def parts_of(blocks: Iterable[Content]) -> list[Json]:
    return [part for block in blocks for part in block.as_parts()]


def _refuse_citations(citations: Json | None) -> None:
    if citations and citations.get("enabled"):
        raise Unsupported("citations")
