"""The commands `ingest`, `list`, `remove`, `jobs` and `export`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli import ingest_output
from bot.cli.context import JsonFlag, open_application
from bot.cli.output import print_json, print_text, print_to_stderr, stderr_console
from bot.cli.prompts import YesFlag, ask_confirmation, confirm_write_target, show_progress
from kb.core.errors import ForbiddenError, InvalidInputError
from kb.core.text import format_count

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

    from kb.connectors.base import SourceConfig
    from kb.import_export.restore import Restorer
    from kb.ingest.jobs.status import Job
    from kb.ingest.jobs.worker import Worker
    from kb.ingest.report import IngestReport
    from kb.ingest.service import IngestService

commands = typer.Typer()

_UNLIMITED_COUNT = sys.maxsize
_MAX_ID = 2**63 - 1


@commands.command("ingest")
def ingest_sources(
    sources: Annotated[
        list[str],
        typer.Argument(
            help="A file, a directory, a web page, a sitemap, a Confluence space, an s3:// or "
            "gs:// prefix, an export, or the name of an existing source."
        ),
    ],
    name: Annotated[
        str | None, typer.Option(help="A name that identifies the source even if it moves.")
    ] = None,
    category: Annotated[
        str | None, typer.Option(help="Category of documents whose front matter has none.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="URL at which the directory is published, for links.")
    ] = None,
    every: Annotated[
        str | None, typer.Option(help="Refresh interval of a remote source: 30m, 6h, 1d, or off.")
    ] = None,
    authority: Annotated[
        str | None,
        typer.Option(
            metavar="team|vendor",
            help="Who wrote the documents. The team's rank above a vendor's. Default: team.",
        ),
    ] = None,
    edition: Annotated[
        str | None,
        typer.Option(
            metavar="6.5|cloud|any",
            help="The AEM edition of documents whose front matter names none. any clears it.",
        ),
    ] = None,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Add or update documents, and wait until they are searchable."""
    if name and len(sources) > 1:
        raise InvalidInputError(f"--name applies to one source at a time, not {len(sources)}.")
    app = open_application()
    options = {"name": name, "category": category, "base_url": base_url, "every": every}
    options |= {"authority": authority, "edition": edition}
    resolved_sources = [app.ingest.resolve_source(location, **options) for location in sources]
    if (authority or edition is not None) and any(map(_find_export, resolved_sources)):
        raise InvalidInputError(
            "--authority and --edition do not apply to an export, whose sources have their own. "
            "Import it without them, then run `aem-kb ingest SOURCE` with them."
        )
    confirm_write_target(app.database, app.embedders, assume_yes=yes)
    outcomes = []
    for source in resolved_sources:
        if export := _find_export(source):
            report, error = _restore_export(app.restorer, export), None
        else:
            run_job = partial(_run_sync_job, app.ingest, app.create_worker, source)
            report, error = _sync_source(source.name, run_job, assume_yes=yes)
        outcomes.append(
            {"source": source.name, "error": error or report.error_summary, **report.model_dump()}
        )
        if not as_json:
            ingest_output.print_report(source.name, report, error)
    if as_json:
        print_json({"sources": outcomes})
    if any(outcome["error"] for outcome in outcomes):
        raise typer.Exit(1)


def _find_export(source: "SourceConfig") -> "Traversable | None":
    from kb.connectors.export_detection import find_export

    return find_export(Path(source.location)) if source.kind == "folder" else None


def _restore_export(restorer: "Restorer", export: "Traversable") -> "IngestReport":
    from kb.import_export.manifest import read_manifest

    manifest = read_manifest(export)
    print_to_stderr(f"Importing an export: {ingest_output.format_export_counts(manifest)}.")
    with show_progress("Importing") as update_progress:
        return restorer.restore_export(export, manifest, update_progress)


def _sync_source(
    source_name: str, run_job: Callable[[int, int], "Job"], *, assume_yes: bool
) -> "tuple[IngestReport, str | None]":
    """Run a job, and another after each confirmation. Return the merged report and the error.

    `run_job` takes the confirmed numbers of removals and of overwrites.
    """
    removal_count = overwrite_count = _UNLIMITED_COUNT if assume_yes else 0
    job = run_job(removal_count, overwrite_count)
    report = job.report
    if report.suspect and ask_confirmation(
        f"The new text of {format_count(len(report.suspect), 'document')} in {source_name} "
        f"looks like an outage ({report.suspect[0].path}: {report.suspect[0].reason}) "
        "Store it anyway?"
    ):
        overwrite_count = len(report.suspect)
        job = run_job(removal_count, overwrite_count)
        report = job.report.merge_previous(report)
    if (removal_count := report.pending_deletion_count) and ask_confirmation(
        f"{removal_count:,} documents, over half, are missing from {source_name}. Remove them?"
    ):
        job = run_job(removal_count, overwrite_count)
        report = job.report.merge_previous(report)
    return report, job.error


def _run_sync_job(
    ingest: "IngestService",
    create_worker: Callable[..., "Worker"],
    source: "SourceConfig",
    confirmed_removals: int,
    confirmed_overwrites: int,
) -> "Job":
    printed_messages: set[str] = set()
    with show_progress("Ingesting") as update_progress:

        def print_progress(job: "Job") -> None:
            update_progress(job.report.done, job.report.total)
            if (message := ingest_output.describe_delay(job)) and message not in printed_messages:
                printed_messages.add(message)
                print_to_stderr(message, "yellow")

        job_id = ingest.submit_sync_job(
            source, confirmed_removals=confirmed_removals, confirmed_overwrites=confirmed_overwrites
        )
        return create_worker(only_source=source.name).run_until_finished(job_id, print_progress)


@commands.command("list")
def list_sources_or_guides(
    source: Annotated[str | None, typer.Argument(help="List this source's guides.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the sources, or the guides of one source."""
    from kb.documents import catalog

    app = open_application()
    if source:
        source_name = app.ingest.find_source(source).name
        with app.database.connect() as connection:
            page = catalog.list_guides(connection, limit=None, source=source_name)
        print_json(page) if as_json else ingest_output.print_guides(page.guides)
    else:
        sources = app.ingest.list_sources()
        print_json({"sources": sources}) if as_json else ingest_output.print_sources(sources)


@commands.command("remove")
def remove_source_or_guide(
    target: Annotated[str, typer.Argument(help="A source's name or location, or a guide's id.")],
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Remove a source with all its guides, or one guide."""
    from kb.documents import catalog
    from kb.import_export import sample

    app = open_application()
    confirm_write_target(app.database, app.embedders, assume_yes=yes, uses_embedder=False)
    if target.isdecimal() and all(source.name != target for source in app.ingest.list_sources()):
        with app.database.transaction() as connection:
            name, guide_count = catalog.remove_guide(connection, min(int(target), _MAX_ID)), 1
    else:
        source = app.ingest.find_source(target)
        name = source.name
        question = f"Remove {name} with {format_count(source.guides, 'guide')}?"
        if not ask_confirmation(question, assume_yes=yes):
            raise ForbiddenError("Nothing was removed. To remove it, pass --yes.")
        guide_count = (
            app.sample_data.remove().guides  # also removes the sample's owners and error guides
            if name == sample.ORIGIN
            else app.ingest.remove_source(name)
        )
    if as_json:
        print_json({"removed": guide_count})
    else:
        print_text(f"Removed {format_count(guide_count, 'guide')}: {name}")


@commands.command("jobs")
def show_jobs(
    job_id: Annotated[
        int | None, typer.Argument(min=1, max=_MAX_ID, help="Show this job's full report.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="Number of jobs to list.")] = 20,
    as_json: JsonFlag = False,
) -> None:
    """List the latest ingestion jobs, or show the report of one."""
    ingest = open_application().ingest
    if job_id:
        job = ingest.get_job(job_id)
        title = f"{job.name} ({job.status})"
        print_json(job) if as_json else ingest_output.print_report(title, job.report, job.error)
    else:
        jobs = ingest.list_recent_jobs(limit)
        print_json({"jobs": jobs}) if as_json else ingest_output.print_jobs(jobs)


@commands.command("export")
def export_knowledge_base(
    target: Annotated[Path, typer.Argument(help="A new directory or .zip file.")],
    as_json: JsonFlag = False,
) -> None:
    """Export all guides, owners and error guides. `ingest` restores an export."""
    with stderr_console.status("Exporting…"):
        app = open_application(upgrade_in_background=False)  # the exporter runs the upgrade itself
        manifest = app.exporter.write_export(target)
    if as_json:
        sections = ("sources", "guides", "owners", "error_guides")
        print_json({section: len(getattr(manifest, section)) for section in sections})
    else:
        print_text(f"Exported {ingest_output.format_export_counts(manifest)} to {target}.")
