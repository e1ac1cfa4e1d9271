"""The rows of persona definitions and states."""

import sqlalchemy as sa

from rag_engine.policy.persona_state import PersonaState
from rag_engine.policy.schemas import PersonaDefinition, Scope
from rag_engine.storage.database import Database
from rag_engine.storage.tables import persona_states, personas

_DEFINITION = sa.select(personas.c.definition).filter_by(
    user_id=sa.bindparam("user_id"), persona_id=sa.bindparam("persona_id")
)
_STATE = sa.select(persona_states.c.state).filter_by(
    user_id=sa.bindparam("user_id"), persona_id=sa.bindparam("persona_id"), lane=sa.bindparam("lane")
)


def _upsert(db: Database, table: sa.Table, column: str) -> sa.Executable:
    insert = db.insert(table)
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_={column: insert.excluded[column]})


class PersonaRows:
    def __init__(self, db: Database) -> None:
        self._put_definition = _upsert(db, personas, "definition")
        self._put_state = _upsert(db, persona_states, "state")

    def definition(self, connection: sa.Connection, scope: Scope) -> PersonaDefinition | None:
        stored = connection.scalar(_DEFINITION, dict(scope))
        return None if stored is None else PersonaDefinition.model_validate(stored)

    def definitions(self, connection: sa.Connection, user_id: str) -> list[PersonaDefinition]:
        statement = sa.select(personas.c.definition).filter_by(user_id=user_id).order_by(personas.c.persona_id)
        return [PersonaDefinition.model_validate(stored) for stored in connection.scalars(statement)]

    def put_definition(self, connection: sa.Connection, definition: PersonaDefinition) -> None:
        row = {**dict(definition.scope), "definition": definition.model_dump(mode="json")}
        connection.execute(self._put_definition, row)

    def state(self, connection: sa.Connection, scope: Scope, lane: str) -> PersonaState | None:
        stored = connection.scalar(_STATE, {**dict(scope), "lane": lane})
        return None if stored is None else PersonaState.model_validate(stored)

    def with_state(self, connection: sa.Connection, user_id: str) -> list[tuple[Scope, str]]:
        """Each of the user's personas that has learned something, with the lane."""
        statement = sa.select(persona_states.c.persona_id, persona_states.c.lane).filter_by(user_id=user_id)
        return [(Scope(user_id=user_id, persona_id=row.persona_id), row.lane) for row in connection.execute(statement)]

    def put_state(self, connection: sa.Connection, scope: Scope, lane: str, state: PersonaState) -> None:
        connection.execute(self._put_state, {**dict(scope), "lane": lane, "state": state.model_dump(mode="json")})
