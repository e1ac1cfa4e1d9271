"""`rag-engine keys`: a key for each client. It works on the database, also beside a running server."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rag_engine.cli.printing import say, table_text
from rag_engine.errors import BadInput

if TYPE_CHECKING:
    from rag_engine.storage.keys import Keys

app = typer.Typer(name="keys", help="Add, list and revoke API keys.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="What the key is for, such as web-chat.")]


@app.command()
def add(
    name: Name,
    scope: Annotated[
        Literal["chat", "admin"],
        typer.Option(case_sensitive=False, help="chat talks and keeps threads; admin may do everything."),
    ],
    user: Annotated[str | None, typer.Option(help="The only user that the key can act as.")] = None,
) -> None:
    """Make a key and print it. It cannot be shown again. From the first key on, every request needs one."""
    from rag_engine.storage.keys import KeyScope

    name, user = _checked("NAME", name), None if user is None else _checked("--user", user)
    with _stored_keys() as keys:
        typer.echo(keys.add(name, KeyScope(scope), user))


@app.command("list")
def list_keys() -> None:
    """List the keys' names, scopes and users."""
    with _stored_keys() as keys:
        rows = [
            [key.name, key.scope, key.bound_user or "(any)", f"{key.created_at:%Y-%m-%d %H:%M}"]
            for key in keys.in_use()
        ]
    say(table_text(["Name", "Scope", "User", "Added (UTC)"], rows) if rows else "There are no keys in use.")


@app.command()
def revoke(name: Name) -> None:
    """Refuse the key from its next request on, on every worker."""
    name = _checked("NAME", name)
    with _stored_keys() as keys:
        keys.revoke(name)
    say(f"Revoked {name}.")


def _checked(argument: str, value: str) -> str:
    from rag_engine.storage.scoping import checked_id

    if checked := checked_id(argument, value):
        return checked
    raise BadInput(f"{argument}: must not be blank")


@contextmanager
def _stored_keys() -> Iterator["Keys"]:
    from rag_engine.settings import load_settings
    from rag_engine.storage.database import open_database
    from rag_engine.storage.keys import Keys

    settings = load_settings()
    if settings.rag_url:
        typer.echo("warning: RAG_URL is not used: keys are in the database of POSTGRES_DSN or RAG_DATA_DIR", err=True)
    with closing(open_database(settings)) as db:
        yield Keys(db)
