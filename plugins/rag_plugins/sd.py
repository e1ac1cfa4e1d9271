"""Reads the user's message: features, the evidence for them, and events."""

import logging
import threading
from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from rag_engine.errors import describe
from rag_engine.hooks import Host, Options, Plugin, hookimpl
from rag_engine.policy.reading import Prototype, Reading
from rag_engine.policy.schemas import JsonObject
from rag_engine.policy.sd.prototypes import Prototypes
from rag_engine.policy.sd_features import Extractor
from rag_engine.turn import Turn

logger = logging.getLogger(__name__)

COLLECTION = "sd_prototypes"


class SD(Plugin):
    """Reads pressure, argument, safety and events from the user's message, with no chat-model call."""

    def __init__(self, name: str, host: Host, options: Options) -> None:
        super().__init__(name, host, options)
        self._building = threading.Lock()
        self._built: tuple[Sequence[JsonObject], Extractor] | None = None

    @hookimpl
    def pre_retrieve(self, turn: Turn) -> Reading:
        return self._extractor().read(turn.message, turn.history, turn.conversation, turn.fiction)

    def _extractor(self) -> Extractor:
        """Rebuilt when the operator's prototypes change."""
        documents = self.host.documents(COLLECTION)
        with self._building:
            if self._built is None or self._built[0] is not documents:
                valid = tuple(_valid(documents))
                prototypes = Prototypes(self.host.embedder, valid) if valid else None
                self._built = documents, Extractor(self.host.reader, prototypes)
            return self._built[1]


def _valid(documents: Sequence[JsonObject]) -> Iterator[Prototype]:
    for number, document in enumerate(documents, 1):
        metadata = document.get("metadata")
        try:
            yield Prototype.model_validate({**metadata, **document} if isinstance(metadata, dict) else document)
        except ValidationError as error:
            logger.warning("Skipped document %d of %s: %s", number, COLLECTION, describe(error))
