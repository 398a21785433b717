"""The `aem-kb` command. Commands import `kb` inside their functions, so that `--help` is fast."""

import atexit
import gc
import os
import sys
import threading
from typing import TYPE_CHECKING

import typer

from bot.cli import (
    aem,
    ask,
    doctor,
    evaluate,
    helpdesk,
    import_tables,
    ingest,
    sample,
    search,
    server,
)
from bot.cli.context import NoLocalFlag, current_context
from bot.cli.output import print_to_stderr
from kb.core.errors import ApplicationError

if TYPE_CHECKING:
    from kb.core.limits import Limits

_INTERRUPTED_EXIT_STATUS = 130  # typer's exit status after Ctrl-C
_GC_PAUSE_SECONDS = 3

cli = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # rendering help with Rich doubles its time
)
for module in (ask, search, evaluate, aem, ingest, import_tables, sample, helpdesk, server, doctor):
    cli.add_typer(module.commands)


@cli.callback()
def _set_current_context(context: typer.Context, no_local: NoLocalFlag = False) -> None:
    """Answers to AEM questions from your team's guides, page owners and runbooks."""
    current_context.set(context)


def _pause_garbage_collection() -> None:
    """Collections during imports and at exit would take a third of a command's run time."""
    resume_timer = threading.Timer(_GC_PAUSE_SECONDS, gc.enable)
    resume_timer.daemon = True
    gc.disable()
    resume_timer.start()
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None, limits: "Limits | None" = None) -> None:
    """Run a command and raise `SystemExit`.

    `arguments` defaults to `sys.argv`. `limits` is passed to the command's `Application`.
    """
    is_standalone = arguments is None
    if is_standalone:
        _pause_garbage_collection()
    try:
        cli(arguments, prog_name="aem-kb", obj=limits)
    except ApplicationError as error:
        print_to_stderr(f"Error: {error}", "red")
        sys.exit(1)
    except SystemExit as system_exit:
        if system_exit.code == _INTERRUPTED_EXIT_STATUS and is_standalone:
            # The command has cleaned up. A normal exit would join threads, which may be blocked.
            sys.stdout.flush()
            os._exit(_INTERRUPTED_EXIT_STATUS)
        raise
