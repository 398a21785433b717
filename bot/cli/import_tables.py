"""The commands `import owners` and `import errors`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.context import JsonFlag, open_application
from bot.cli.output import print_json, stderr_console, stdout_console
from bot.cli.prompts import YesFlag, confirm_write_target
from kb.core.text import strip_control_characters

if TYPE_CHECKING:
    from kb.import_export.tables import ImportReport

commands = typer.Typer()
import_commands = typer.Typer(no_args_is_help=True, help="Import page owners or error guides.")
commands.add_typer(import_commands, name="import")

TableArgument = Annotated[
    Path, typer.Argument(exists=True, dir_okay=False, help="A CSV, TSV, XLSX or JSON file.")
]
ReplaceFlag = Annotated[
    bool, typer.Option("--replace", help="Delete rows that are not in the file.")
]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="HEADING=FIELD",
        help="Read a column as a field, as `extra` (under its own heading), or `ignore` it. "
        "Repeatable.",
    ),
]


@import_commands.command("owners")
def import_owners(
    file: TableArgument,
    replace: ReplaceFlag = False,
    dry_run: DryRunFlag = False,
    column_options: ColumnOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Merge page owners by path.

    Columns: Page Path, and Owner Name, Owner Email or Team. Others are kept.
    """
    from kb.import_export import tables

    app = open_application()
    confirm_write_target(app.database, app.embedders, assume_yes=False, uses_embedder=False)
    report = tables.import_owners(
        app.database,
        app.settings,
        file.name,
        _read_file(file),
        replace=replace,
        dry_run=dry_run,
        column_options=column_options or (),
    )
    _print_report(report, dry_run=dry_run, as_json=as_json)


@import_commands.command("errors")
def import_error_guides(
    file: TableArgument,
    replace: ReplaceFlag = False,
    dry_run: DryRunFlag = False,
    column_options: ColumnOption = None,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Merge error guides (runbooks).

    Columns: Title, Solution, and optionally Error Code, Symptoms, Edition and ID. Others are kept.
    """
    from kb.import_export import tables

    app = open_application()
    confirm_write_target(app.database, app.embedders, assume_yes=yes, uses_embedder=not dry_run)
    with stderr_console.status("Importing…"):
        report = tables.import_error_guides(
            app.database,
            app.error_guides,
            file.name,
            _read_file(file),
            replace=replace,
            dry_run=dry_run,
            column_options=column_options or (),
        )
    _print_report(report, dry_run=dry_run, as_json=as_json)


def _read_file(path: Path) -> bytes:
    from kb.parsers import MAX_FILE_BYTES

    with path.open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)  # one byte above the limit is enough to reject it


def _print_report(report: "ImportReport", *, dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_json({"dry_run": dry_run, **report.model_dump(by_alias=True)})
        return
    rows_by_label = (
        {"Add": report.added, "Update": report.updated, "Delete": report.deleted}
        if dry_run
        else {"Deleted": report.deleted}
    ) | {"Kept as edited in Slack": report.protected, "Skipped": report.skipped}
    lines = [f"{label}: {row}" for label, rows in rows_by_label.items() for row in rows]
    if report.ignored:
        lines.append(f"Not read: {', '.join(dict.fromkeys(report.ignored))}")
    counts = (
        f"{len(report.added):,} added, {len(report.updated):,} updated, "
        f"{len(report.deleted):,} deleted, {report.unchanged:,} unchanged"
    )
    summary = f"Dry run, nothing was changed. Would be: {counts}." if dry_run else f"{counts}."
    stdout_console.out(strip_control_characters("\n".join([*lines, *report.warnings, summary])))
