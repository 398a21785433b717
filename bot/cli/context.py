"""The options that commands share, and the `Application` of the running command."""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bot.cli.output import print_to_stderr
from kb.core.errors import ApplicationError

if TYPE_CHECKING:
    from kb.app import Application

# Its `obj` is the `limits` argument of `main`.
current_context: ContextVar[typer.Context] = ContextVar("current_context")


def _disable_local_servers(context: typer.Context, is_set: bool) -> bool:
    if is_set:
        context.meta["no_local"] = True
    return is_set


JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
NoLocalFlag = Annotated[
    bool,
    typer.Option(
        "--no-local",
        callback=_disable_local_servers,
        help="If DATABASE_URL is not set, fail instead of starting local servers.",
    ),
]


def open_application(
    *, require_migrated: bool = True, upgrade_in_background: bool = True, **overrides: Any
) -> "Application":
    """Connect to DATABASE_URL, or else start the local servers. It closes when the command ends.

    If `require_migrated` is true, an outdated schema raises `ApplicationError`. If
    `upgrade_in_background` is also true, another process re-indexes data of an older version.
    `overrides` are settings that the command's options replace.
    """
    from kb.app import Application
    from kb.core.settings import load_settings
    from kb.storage.migrations import is_migrated

    context, settings = current_context.get(), load_settings(**overrides)
    is_local = not (settings.database_url or context.meta.get("no_local"))
    create_application = Application.create_with_local_servers if is_local else Application
    app = create_application(settings, limits=context.obj)
    context.call_on_close(app.close)
    if require_migrated and not is_local:
        with app.database.connect() as connection:
            if not is_migrated(connection):
                raise ApplicationError(
                    "The database is not set up for this version. Run: aem-kb migrate"
                )
    if require_migrated and upgrade_in_background:
        start_background_upgrade(app)
    return app


def start_background_upgrade(app: "Application") -> None:
    from bot.cli.background_upgrade import start_upgrade_process

    if start_upgrade_process(app):
        print_to_stderr("Re-indexing stored documents for this version, in the background.")
