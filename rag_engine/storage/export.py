"""Everything that both stores hold of a user."""

from typing import Any

from pydantic_core import to_jsonable_python

from rag_engine.errors import StoreUnavailable
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import JsonObject
from rag_engine.storage import chat_memory, tables
from rag_engine.storage.memory_cards import WRITER
from rag_engine.storage.selection import DataSelection, rows_of
from rag_engine.storage.stores import Stores

Record = dict[str, Any]


def export(stores: Stores, selection: DataSelection) -> JsonObject:
    """A list for each of our tables, `plugins` with a list for each of theirs, and `memories` from Qdrant."""
    found = _rows(stores, selection)
    ours = {name.removeprefix("rag_"): found.pop(name) for name in tables.metadata.tables if name in found}
    names = {thread["id"]: thread["client_id"] or thread["id"] for thread in ours["threads"]}
    ours["threads"] = [{**thread, "thread_id": names[thread["id"]]} for thread in ours["threads"]]
    ours["messages"] = [
        {**row, "role": chat_memory.role_of(row["source"]), "thread_id": names.get(row["thread_id"], row["thread_id"])}
        for row in ours.pop("chat_log")
    ]
    for trace in (row["trace"] for row in ours["traces"]):
        facts = stores.references.resolve(selection.user_id, [Fact(**fact) for fact in trace.get("facts", ())])
        trace["facts"] = [fact.model_dump() for fact in facts]
    ours["memories"] = []
    warnings = []
    try:
        stores.outbox.drain(selection.user_id)
        for point in stores.vectors.scroll(chat_memory.MEMORY, chat_memory.of_user(selection.user_id)):
            if point.payload.get("written_by") != WRITER and selection.covers(point.payload):
                is_card = point.payload.get("source") in chat_memory.CARD_SOURCES
                ours["cards" if is_card else "memories"].append({**point.payload, "id": point.id})
    except StoreUnavailable as error:
        warnings.append(f"records that are in Qdrant alone are missing from this export: {error}")
    exported: JsonObject = to_jsonable_python(
        {**ours, "plugins": found, "warnings": warnings}, bytes_mode="base64", inf_nan_mode="null", fallback=str
    )
    return exported


def _rows(stores: Stores, selection: DataSelection) -> dict[str, list[Record]]:
    found = {}
    with stores.db.read() as connection:
        for table in stores.db.user_tables(connection):
            if table is not tables.outbox:
                query = table.select().where(rows_of(table, selection)).order_by(table.c.get("created_at"))
                found[table.name] = [dict(row) for row in connection.execute(query).mappings()]
    return found
