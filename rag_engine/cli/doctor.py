"""`rag-engine doctor`."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, closing

import typer
from rich.console import Console

from rag_engine.api.address import Address
from rag_engine.errors import RagEngineError
from rag_engine.settings import Settings, load_settings


def doctor() -> None:
    """Check the settings, plugins, stores and models, and say what to mend. It changes no stored data."""
    settings = load_settings()
    console = Console(markup=False, highlight=False, soft_wrap=True)
    checks: dict[str, Callable[[Settings], str]] = {
        "plugins": _plugins,
        **({"shared personas": _shared_personas} if settings.rag_personas_dir else {}),
        "embedder": _embedder,
        "reader and comparer": _policy_models,
        "sql": _sql,
        "qdrant": _qdrant,
        "chat model": _chat_model,
    }
    console.print(f"ok    settings: mode {settings.policy_mode}, data in {settings.rag_data_dir}")
    failed = False
    for name, check in checks.items():
        try:
            console.print(f"ok    {name}: {check(settings)}")
        except RagEngineError as error:
            failed = True
            console.print(f"FAIL  {name}: {settings.redact(str(error))}", style="red")
    raise typer.Exit(failed)


def _plugins(settings: Settings) -> str:
    from rag_engine.loading.policies import Policies
    from rag_engine.runtime.host import BareHost

    with closing(Policies(BareHost(settings))) as policies:
        return "; ".join([", ".join(policies.plugins) or "none", *policies.warnings()])


def _shared_personas(settings: Settings) -> str:
    from rag_engine.loading.policies import Policies
    from rag_engine.personas.folder import PersonaFolder
    from rag_engine.runtime.host import BareHost

    with closing(Policies(BareHost(settings))) as policies:
        return ", ".join(PersonaFolder(settings.rag_personas_dir, policies.extensions).personas()) or "none"


def _embedder(settings: Settings) -> str:
    from rag_engine.llm.embedder import load_embedder

    embedder = load_embedder()
    return f"{embedder.name}, {embedder.embed(['Is it working?']).shape[1]} dimensions"


def _policy_models(settings: Settings) -> str:
    from rag_engine.runtime.host import BareHost

    BareHost(settings).warm_up()
    return "loaded"


def _sql(settings: Settings) -> str:
    from rag_engine.storage.database import connect
    from rag_engine.storage.migrating import planned_changes

    with closing(connect(settings)) as db, db.read() as connection:
        waiting = planned_changes(connection)
    state = "tables will be added at the next start (see `migrate --dry-run`)" if waiting else "up to date"
    return f"{'PostgreSQL' if db.is_postgres else 'SQLite'}, {state}"


def _qdrant(settings: Settings) -> str:
    from rag_engine.storage.stores import open_index

    if settings.qdrant_url is None and (url := Address(settings.rag_data_dir).find()):
        return f"embedded, held by the server at {url}, whose /readyz reports on it"
    with closing(open_index(settings)) as index:
        return f"{settings.qdrant_url or 'embedded'}, collections: {', '.join(index.names()) or 'none yet'}"


def _chat_model(settings: Settings) -> str:
    from rag_engine.llm.backend import open_chat_model
    from rag_engine.llm.chat import ChatRequest

    if settings.uses_local_model:
        return f"{settings.local_model}, run here; it is downloaded when first used (not tried now)"

    async def try_it() -> str:
        asked = [{"role": "user", "content": "Reply with one word."}]
        async with aclosing(open_chat_model(settings)) as model:
            await model.complete(ChatRequest(asked))
            if judge := settings.judge_model:
                await model.complete(ChatRequest(asked, {"model": judge}))
            return f"{model.name} answers" + (f", and so does the judge, {judge}" if judge else "")

    return asyncio.run(try_it())
