"""Personas: what their owner set, what they have learned, and the cards that show both in `memory_raw`."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from rag_engine.errors import BadInput, NotFound, describe
from rag_engine.personas.folder import PersonaFolder
from rag_engine.personas.forgetting import texts_of
from rag_engine.policy import persona_state
from rag_engine.policy.decision import Stance
from rag_engine.policy.persona_state import PersonaState, ResetPart
from rag_engine.policy.presets import PRESET_IDS, default_definition
from rag_engine.policy.schemas import OWNERS_FIELDS, PersonaDefinition, Scope
from rag_engine.policy.stance.ledger import enter, pinned
from rag_engine.storage.chat_memory import NO_USER
from rag_engine.storage.personas import PersonaRows
from rag_engine.storage.scoping import ANON
from rag_engine.storage.stores import Stores
from rag_engine.turn import LIVE, SHADOW

DEFINITION_CARD, STATE_CARD = "persona_definition", "persona_state"

Change = Callable[[PersonaState], PersonaState]


class Personas:
    def __init__(self, stores: Stores, extensions: Mapping[str, type[BaseModel]], folder: PersonaFolder) -> None:
        self.folder = folder
        self._stores = stores
        self._db = stores.db
        self._rows = PersonaRows(stores.db)
        self._extensions = extensions

    def definition(self, scope: Scope) -> PersonaDefinition:
        with self._db.read() as connection:
            return self._definition(connection, scope)

    def definitions(self, user_id: str) -> list[PersonaDefinition]:
        """The presets and the shared personas, as the user may have changed them, and then the user's own."""
        with self._db.read() as connection:
            stored = {each.persona_id: each for each in self._rows.definitions(connection, user_id or ANON)}
        ids = dict.fromkeys((*PRESET_IDS, *self.folder.personas(), *stored))
        return [self._merged(Scope(user_id=user_id, persona_id=each), stored.get(each)) for each in ids]

    def exists(self, scope: Scope) -> bool:
        """Whether it is among the user's `definitions`, without loading them all."""
        if scope.persona_id in PRESET_IDS or scope.persona_id in self.folder.personas():
            return True
        with self._db.read() as connection:
            return self._rows.definition(connection, scope.but(user_id=scope.user_id or ANON)) is not None

    def pins_for_all(self, definition: PersonaDefinition, now: datetime) -> tuple[Stance, ...]:
        """The pins outside the user's own ledger: the file's, and `anon`'s on a shared persona or for nobody."""
        pins = tuple(pinned(each.question, each.position, now, each.reason) for each in definition.pins)
        if definition.user_id == ANON or (definition.user_id and not definition.shared):
            return pins
        with self._db.read() as connection:
            state = self._rows.state(connection, definition.scope.but(user_id=ANON), LIVE)
        # One from a conversation has that conversation's words, which are not for other users.
        return (
            *(each for each in (state.stance_commitments if state else ()) if each.pinned and not each.thread_id),
            *pins,
        )

    def load(self, scope: Scope, lane: str, now: datetime) -> tuple[PersonaDefinition, PersonaState]:
        """The state is as it stands at `now`, after its decay."""
        with self._db.read() as connection:
            definition = self._definition(connection, scope)
            stored = None if scope.user_id == NO_USER else self._rows.state(connection, scope, lane)
        return definition, persona_state.at_time(stored, now) if stored else fresh_state(definition)

    def save(self, definition: PersonaDefinition) -> PersonaDefinition:
        return self.edit(definition.scope, lambda _: definition)

    def edit(self, scope: Scope, change: Callable[[PersonaDefinition], PersonaDefinition]) -> PersonaDefinition:
        now, scope = datetime.now(UTC), scope.but(user_id=scope.user_id or ANON)
        with self._db.write() as connection:
            self.lock(connection, scope)
            before = self._definition(connection, scope)
            definition = change(before).but(user_id=scope.user_id, created_at=before.created_at or now, updated_at=now)
            shared = self.folder.personas().get(scope.persona_id)
            definition = definition.but(
                shared=bool(shared), overrides=_differences(definition, shared) if shared else None
            )
            self._check_extensions(definition)
            self._rows.put_definition(connection, definition)
            self._write_card(connection, scope, DEFINITION_CARD, definition, now)
            self.update(connection, scope, LIVE, now, lambda state: state.but(setpoints_snapshot=definition.sliders))
        self._stores.outbox.wake()
        return definition

    def lock(self, connection: sa.Connection, scope: Scope) -> None:
        """Until the transaction ends, no other changes this persona."""
        self._db.lock(connection, "persona", scope.user_id, scope.persona_id)

    def update(self, connection: sa.Connection, scope: Scope, lane: str, now: datetime, change: Change) -> PersonaState:
        """Applies a change to the state as it is now, not as a turn saw it, so that no concurrent update is lost."""
        self.lock(connection, scope)
        state = self._rows.state(connection, scope, lane)
        if state is None:
            definition = self._definition(connection, scope)
            state = fresh_state(definition)
            if lane == LIVE:
                self._write_card(connection, scope, DEFINITION_CARD, definition, now)
        state = change(state)
        self._rows.put_state(connection, scope, lane, state)
        if lane == LIVE:
            self._write_card(connection, scope, STATE_CARD, state, now)
        return state

    def reset(self, scope: Scope, parts: Sequence[ResetPart] = ()) -> None:
        self._change(scope, lambda state: persona_state.reset(state, parts))

    def add_stance(self, scope: Scope, stance: Stance) -> None:
        now = stance.last_changed_at
        self._change(scope, lambda state: state.but(stance_commitments=enter(state.stance_commitments, [stance], now)))

    def pin_stance(self, scope: Scope, stance_id: str, pin: bool) -> None:
        self._replace_stance(scope, stance_id, lambda stance: [stance.but(pinned=pin)])

    def remove_stance(self, scope: Scope, stance_id: str) -> None:
        self._replace_stance(scope, stance_id, lambda _: [])

    def with_state(self, connection: sa.Connection, user_id: str) -> list[tuple[Scope, str]]:
        """Each of the user's personas that has learned something, with the lane."""
        return self._rows.with_state(connection, user_id)

    def _replace_stance(self, scope: Scope, stance_id: str, by: Callable[[Stance], list[Stance]]) -> None:
        def change(state: PersonaState) -> PersonaState:
            ledger = (new for old in state.stance_commitments for new in (by(old) if old.id == stance_id else [old]))
            return state.but(stance_commitments=tuple(ledger))

        if all(stance.id != stance_id for stance in self.load(scope, LIVE, datetime.now(UTC))[1].stance_commitments):
            raise NotFound(f"persona {scope.persona_id} has no stance {stance_id}")
        self._change(scope, change)

    def _change(self, scope: Scope, change: Change) -> None:
        """An owner's change holds in both lanes, so that `report` shows what `enforce` would do."""
        removed: list[Stance] = []

        def noting(state: PersonaState) -> PersonaState:
            changed = change(state)
            kept = {stance.id for stance in changed.stance_commitments}
            removed.extend(stance for stance in state.stance_commitments if stance.id not in kept)
            return changed

        with self._db.write() as connection:
            for lane in (LIVE, SHADOW):
                self.update(connection, scope, lane, datetime.now(UTC), noting)
            # The words of a stance from a thread are that thread's, and go with it.
            pins = {stance.id: texts_of(stance) for stance in removed if not stance.thread_id}
            self._stores.quotations.remove_from_stances(connection, scope.user_id, pins)
        self._stores.outbox.wake()
        if removed:
            self._stores.flush(scope.user_id)
            self._stores.scrubber.scrub()

    def _definition(self, connection: sa.Connection, scope: Scope) -> PersonaDefinition:
        """Traffic with no user gets the personas of `anon`, so an operator can define some for everybody."""
        return self._merged(scope, self._rows.definition(connection, scope.but(user_id=scope.user_id or ANON)))

    def _merged(self, scope: Scope, stored: PersonaDefinition | None) -> PersonaDefinition:
        """A shared persona follows its file in every field that was not changed for this user."""
        shared, preset = self.folder.personas().get(scope.persona_id), default_definition(scope)
        if shared is None or stored is None:
            return (shared or (stored or preset).but(shared=False)).but(user_id=scope.user_id)
        own = _differences(stored, preset) if stored.overrides is None else stored.overrides
        inherited = {name: getattr(shared, name) for name in OWNERS_FIELDS if name not in own}
        return stored.but(**inherited, user_id=scope.user_id, shared=True, overrides=own)

    def _check_extensions(self, definition: PersonaDefinition) -> None:
        for plugin in definition.extensions.keys() & self._extensions.keys():
            try:
                self._extensions[plugin].model_validate(definition.extensions[plugin])
            except ValidationError as error:
                raise BadInput(f"extensions.{plugin}: {describe(error)}") from error

    def _write_card(self, connection: sa.Connection, scope: Scope, kind: str, model: BaseModel, now: datetime) -> None:
        text = f"{kind.replace('_', ' ').capitalize()} of {scope.persona_id}"
        self._stores.cards.write(connection, scope, kind, text, model.model_dump(mode="json"), now)


def _differences(definition: PersonaDefinition, base: PersonaDefinition) -> tuple[str, ...]:
    return tuple(name for name in OWNERS_FIELDS if getattr(definition, name) != getattr(base, name))


def fresh_state(definition: PersonaDefinition) -> PersonaState:
    return PersonaState(**dict(definition.scope), setpoints_snapshot=definition.sliders)
