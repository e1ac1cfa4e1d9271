"""What plugins may ask of the host, with an engine's stores behind it or with none."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from sqlalchemy import Table

from rag_engine.errors import PluginError
from rag_engine.hooks import Records
from rag_engine.llm.embedder import load_embedder
from rag_engine.llm.entailment import load_entailment
from rag_engine.policy.presets import PRESET_IDS, default_definition
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import DEFAULT_PERSONA, Embedder, Entailment, JsonObject, PersonaDefinition, Scope
from rag_engine.scoping import ANON, scope_of
from rag_engine.settings import Settings
from rag_engine.storage.database import open_database
from rag_engine.storage.records import RecordStore
from rag_engine.turn import Row, lane_of

if TYPE_CHECKING:
    from rag_engine.engine import Engine


class _NoRecords:
    def select(self, table: str, scope: Scope, *conditions: Any, **named: Any) -> list[dict[str, Any]]:
        return []

    def scan(self, table: str, where: Mapping[str, object] | None = None) -> list[dict[str, Any]]:
        return []

    def write(self, scope: Scope, rows: Sequence[Row]) -> None:
        raise PluginError("a dry run has no store to write to")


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

    @cached_property
    def entailment(self) -> Entailment:
        return load_entailment(self.settings.rag_cache_dir)

    def documents(self, collection: str) -> tuple[JsonObject, ...]:
        return ()

    def search_memory(self, scope: Scope, text: str, limit: int) -> list[Fact]:
        return []

    def scope(self, user_id: str | None, persona_id: str | None = None, thread_id: str | None = None) -> Scope:
        return Scope(user_id=user_id or ANON, persona_id=persona_id or DEFAULT_PERSONA)

    def lane(self, scope: Scope) -> str:
        return lane_of(self.settings.policy_mode)

    def personas(self, user_id: str) -> list[PersonaDefinition]:
        return [self.persona(Scope(user_id=user_id, persona_id=preset)) for preset in PRESET_IDS]

    def persona(self, scope: Scope) -> PersonaDefinition:
        return default_definition(scope)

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


class EngineHost(BareHost):
    def __init__(self, engine: "Engine") -> None:
        super().__init__(engine.settings)
        self.records = engine.records
        self._engine = engine

    def documents(self, collection: str) -> tuple[JsonObject, ...]:
        return self._engine.stores.documents(collection)

    def search_memory(self, scope: Scope, text: str, limit: int) -> list[Fact]:
        return self._engine.memory.search_memory(scope, text, limit) if scope.user_id else []

    def scope(self, user_id: str | None, persona_id: str | None = None, thread_id: str | None = None) -> Scope:
        return scope_of(self._engine.stores, user_id, persona_id, thread_id)

    def lane(self, scope: Scope) -> str:
        return lane_of(self._engine.policies.of(scope).mode)

    def personas(self, user_id: str) -> list[PersonaDefinition]:
        return self._engine.personas.definitions(user_id)

    def persona(self, scope: Scope) -> PersonaDefinition:
        return self._engine.personas.definition(scope)

    def set_extension(self, scope: Scope, plugin: str, section: JsonObject | None) -> PersonaDefinition:
        def change(definition: PersonaDefinition) -> PersonaDefinition:
            others = {name: each for name, each in definition.extensions.items() if name != plugin}
            return definition.but(extensions=others if section is None else {**others, plugin: section})

        return self._engine.personas.edit(scope, change)

    def conversation_state(self, scope: Scope, thread_id: str, plugin: str) -> JsonObject | None:
        turn = self._engine.turns.latest(scope, thread_id)
        state = turn.state.lanes.get(self.lane(scope)) if turn else None
        return state.plugins.get(plugin) if state else None
