"""The commands `owner`, `error` and `sync-aem`."""

import sys
from typing import Annotated

import typer

from bot.cli.context import JsonFlag, open_application
from bot.cli.output import print_json, print_text, print_to_stderr
from bot.cli.prompts import YesFlag, confirm_write_target, read_standard_input, show_progress

commands = typer.Typer()


@commands.command("owner")
def show_owner(
    path_or_url: Annotated[
        list[str],
        typer.Argument(help="A content path, any URL of it, or its title with its site's name."),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Show the owner of a page or an asset."""
    lookup = open_application().owners.find_owner(" ".join(path_or_url))
    if as_json:
        print_json(lookup)
    else:
        print_text(lookup.describe())


@commands.command("error")
def show_error_guides(
    code_or_log: Annotated[
        list[str] | None,
        typer.Argument(help="A code, a message or a log. If omitted or -, read standard input."),
    ] = None,
    edition: Annotated[
        str | None,
        typer.Option(metavar="6.5|cloud", help="Leave out the guides for the other edition."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the error guides for a code, an ID, a message or a log."""
    from kb.aem.errors.input_parser import MAX_PASTE_CHARS
    from kb.core.editions import get_only_edition, parse_edition_option

    only_edition = get_only_edition(parse_edition_option(edition)) if edition else None
    text = " ".join(code_or_log or [])
    if text == "-" or not (text or sys.stdin.isatty()):
        text = read_standard_input(MAX_PASTE_CHARS)
    guides = open_application().error_guides.find_error_guides(text, edition=only_edition)
    if as_json:
        print_json({"found": bool(guides), "guides": guides})
        return
    if not guides:
        print_text("No error guide matches. `aem-kb ask` also searches the other guides.")
    for guide in guides:
        print_text(guide.label, "bold")
        print_text(f"\n{guide.describe_body()}\n")


@commands.command("sync-aem")
def sync_aem(yes: YesFlag = False, as_json: JsonFlag = False) -> None:
    """Read pages, vanity paths, owners and guides from AEM."""
    app = open_application()
    has_guide_roots = bool(app.settings.aem_guide_roots)
    confirm_write_target(app.database, app.embedders, assume_yes=yes, uses_embedder=has_guide_roots)
    with show_progress("Reading AEM") as update_progress:
        report = app.aem_sync.run(
            is_confirmed=yes, on_progress=lambda page_count: update_progress(page_count, None)
        )
    if as_json:
        print_json(report)
    else:
        print_text(
            f"Read {report.pages:,} pages, {report.owners:,} with an owner of their own. "
            f"Rows: {report.changed:,} added or changed, {report.removed:,} removed."
        )
        if guides := report.guides:
            print_text(
                f"Guides: {guides.added:,} added, {guides.updated:,} updated, "
                f"{guides.unchanged:,} unchanged, {guides.removed:,} removed, "
                f"{guides.restricted:,} left out as unpublished."
            )
    for message in report.error_messages:
        print_to_stderr(message, "red")
    if report.error_messages:
        raise typer.Exit(1)
