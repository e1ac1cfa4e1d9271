from datetime import UTC, datetime

from typer.testing import CliRunner

from rag_engine.cli.main import app
from rag_engine.policy.schemas import Scope

U = Scope(user_id="u")


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def post(client, path, **body):
    return ok(client.post(path, json={"user_id": "u", **body}))


def log(client, text, **fields):
    return post(client, "/log", text=text, **{"source": "frontend/chat:user", **fields})["id"]


def recall(client, query, **fields):
    return [hit["payload"]["text"] for hit in post(client, "/retrieve_memory", query=query, **fields)["results"]]


def used(answer):
    return [hit["payload"].get("text") for hit in answer["memory_used"]]


def append(stores, text, scope=U, thread_id="", source="frontend/chat:user", now=None):
    with stores.db.write() as connection:
        return stores.transcript.append(connection, scope, text, source, thread_id, now or datetime.now(UTC))


def points_of(stores):
    stores.outbox.drain()
    return {point.id: point.payload for point in stores.vectors.scroll("memory_raw")}


def run(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
