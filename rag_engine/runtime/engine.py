"""The parts that a turn needs, opened together and closed together."""

import asyncio
import logging
from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import Self
from weakref import WeakValueDictionary

from rag_engine.errors import RagEngineError
from rag_engine.hooks import Panel
from rag_engine.llm.backend import open_chat_model
from rag_engine.llm.chat import ChatModel
from rag_engine.llm.embedder import load_embedder
from rag_engine.loading.flags import PluginSwitch
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.loading.policies import Classes, Policies
from rag_engine.memory.context import Retriever
from rag_engine.memory.retriever import UnifiedRetriever
from rag_engine.personas.folder import PersonaFolder
from rag_engine.personas.free_ids import add_new
from rag_engine.personas.store import Personas
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import JsonObject, PersonaDefinition, Scope
from rag_engine.runtime.host import BareHost
from rag_engine.runtime.metrics import Metrics
from rag_engine.settings import Settings
from rag_engine.storage.plugin_tables import RecordStore
from rag_engine.storage.scoping import scope_of
from rag_engine.storage.stores import open_stores
from rag_engine.storage.traces import TraceStore
from rag_engine.storage.turns import TurnStore
from rag_engine.turn import lane_of

logger = logging.getLogger(__name__)


class Engine:
    def __init__(
        self,
        settings: Settings,
        *,
        model: ChatModel | None = None,
        retriever: Retriever | None = None,
        plugins: Mapping[str, PluginSwitch] | None = None,
        classes: Classes | None = None,
    ) -> None:
        """`plugins` switches plugins on or off, or gives options, by name. `classes` adds ones with no entry point."""
        self.settings = settings
        self.model = model or open_chat_model(settings)
        self.metrics = Metrics()
        self.policy_failure = ""
        """Why the last contested turn, or the warm-up, could not be judged. It is empty once one can."""
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()
        with ExitStack() as opened:
            self.stores = open_stores(settings, load_embedder())
            opened.callback(self.stores.close)
            self.turns = TurnStore(self.stores.db)
            self.traces = TraceStore(self.stores.db, self.stores.references)
            self.records = RecordStore(self.stores.db)
            self.memory = UnifiedRetriever(self.stores, settings)
            self.retriever = retriever or self.memory
            self.host = EngineHost(self)
            self.policies = Policies(self.host, plugins, classes)
            opened.callback(self.policies.close)
            extensions = self.policies.extensions
            self.personas = Personas(self.stores, extensions, PersonaFolder(settings.rag_personas_dir, extensions))
            for plugin, tables in self.policies.registrations("register_tables").items():
                self.records.enrol(plugin, tables)
            self.panels: dict[str, Panel] = self.policies.registrations("register_panel")
            self._opened = opened.pop_all()
        for warning in self.policies.warnings():
            logger.warning("%s", warning)

    @property
    def policy(self) -> PluginSet:
        """The environment's plugins, outside any experiment."""
        return self.policies.default

    def lock(self, *name: Hashable) -> asyncio.Lock:
        """The same lock for the same name, for as long as anybody holds or awaits it."""
        return self._locks.setdefault((asyncio.get_running_loop(), *name), asyncio.Lock())

    def warm_up(self) -> None:
        """Loads now what the first contested turn would otherwise wait for."""
        if any(policy.mode != "off" for policy in self.policies):
            self.host.warm_up()

    def maintain(self) -> None:
        """Expires old traces, and lets plugins do their housekeeping. A failure waits for the next round."""
        try:
            self.stores.erasures.expire(datetime.now(UTC))
            if days := self.settings.rag_trace_retention_days:
                before = datetime.now(UTC) - timedelta(days=days)
                self.traces.expire(before)
                self.turns.expire_anonymous(before)
                self.stores.cards.expire_versions(before)
                self.stores.db.drop_deleted_pages()
        except RagEngineError as error:
            logger.warning("old traces were not removed: %s", error)
        hooks = {each.plugin_name: each for policy in self.policies for each in policy.implementations("maintain")}
        for plugin, hook in hooks.items():
            try:
                hook.function()
            except Exception:
                logger.exception("plugin %s failed in maintain", plugin)

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class EngineHost(BareHost):
    """What plugins may ask of the host, with the engine's stores behind it."""

    def __init__(self, engine: Engine) -> None:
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

    def add_persona(self, user_id: str, name: str, extensions: dict[str, JsonObject]) -> PersonaDefinition:
        new = PersonaDefinition(user_id=user_id, persona_id="", name=name, extensions=extensions)
        return add_new(self._engine.personas, new)

    def set_extension(self, scope: Scope, plugin: str, section: JsonObject | None) -> PersonaDefinition:
        def change(definition: PersonaDefinition) -> PersonaDefinition:
            others = {name: each for name, each in definition.extensions.items() if name != plugin}
            return definition.but(extensions=others if section is None else {**others, plugin: section})

        return self._engine.personas.edit(scope, change)

    def conversation_state(self, scope: Scope, thread_id: str, plugin: str) -> JsonObject | None:
        turn = self._engine.turns.latest(scope, thread_id)
        state = turn.state.lanes.get(self.lane(scope)) if turn else None
        return state.plugins.get(plugin) if state else None
