"""What plugins may ask of the host, where no engine is running."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

from sqlalchemy import Table

from rag_engine.errors import PluginError
from rag_engine.hooks import Records
from rag_engine.llm.comparer import load_comparer
from rag_engine.llm.embedder import load_embedder
from rag_engine.llm.reader import load_reader
from rag_engine.policy.comparison import Comparer, Comparison
from rag_engine.policy.presets import PRESET_IDS, default_definition
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import DEFAULT_PERSONA, Embedder, JsonObject, PersonaDefinition, Scope
from rag_engine.policy.sd.scores import Reader
from rag_engine.settings import Settings
from rag_engine.storage.database import open_database
from rag_engine.storage.plugin_tables import RecordStore
from rag_engine.turn import Row, lane_of


class _NoRecords:
    def select(self, table: str, scope: Scope, *conditions: Any, **named: Any) -> list[dict[str, Any]]:
        return []

    def scan(self, table: str, where: Mapping[str, object] | None = None) -> list[dict[str, Any]]:
        return []

    def write(self, scope: Scope, rows: Sequence[Row]) -> None:
        raise PluginError("a dry run has no store to write to")


class _ComparerOnDemand:
    """If the model is missing, only a hook that compares fails. The renderer can then still guide an unsafe turn."""

    def compare(self, question: str, commitment: str, reply: str) -> Comparison:
        return load_comparer().compare(question, commitment, reply)


class BareHost:
    """For dry runs: the local models, and stores that are empty."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def records(self) -> Records:
        return _NoRecords()

    @property
    def embedder(self) -> Embedder:
        return load_embedder()

    @property
    def reader(self) -> Reader:
        return load_reader()

    @cached_property
    def comparer(self) -> Comparer:
        return _ComparerOnDemand()

    def warm_up(self) -> None:
        """Loads the policy's models now. Raises `ModelError` if one is missing."""
        load_reader()
        self.comparer.compare("Is it ready?", "Yes.", "Yes.")

    def documents(self, collection: str) -> tuple[JsonObject, ...]:
        return ()

    def search_memory(self, scope: Scope, text: str, limit: int) -> list[Fact]:
        return []

    def scope(self, user_id: str | None, persona_id: str | None = None, thread_id: str | None = None) -> Scope:
        return Scope(user_id=user_id or "", persona_id=persona_id or DEFAULT_PERSONA)

    def lane(self, scope: Scope) -> str:
        return lane_of(self.settings.policy_mode)

    def personas(self, user_id: str) -> list[PersonaDefinition]:
        return [self.persona(Scope(user_id=user_id, persona_id=preset)) for preset in PRESET_IDS]

    def persona(self, scope: Scope) -> PersonaDefinition:
        return default_definition(scope)

    def add_persona(self, user_id: str, name: str, extensions: dict[str, JsonObject]) -> PersonaDefinition:
        raise PluginError("a dry run has no store to write to")

    def set_extension(self, scope: Scope, plugin: str, section: JsonObject | None) -> PersonaDefinition:
        raise PluginError("a dry run has no store to write to")

    def conversation_state(self, scope: Scope, thread_id: str, plugin: str) -> JsonObject | None:
        return None


class CommandHost(BareHost):
    """For a plugin's command, which may run beside a server: its own tables, opened if it asks for them."""

    tables: Mapping[str, Sequence[Table]] = MappingProxyType({})

    @cached_property
    def records(self) -> Records:
        records = RecordStore(open_database(self.settings))
        for plugin, tables in self.tables.items():
            records.enrol(plugin, tables)
        return records
