"""Terminal output for sources, guides, jobs and ingestion reports."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from bot.cli.output import print_table, print_text
from kb.core.text import format_count

if TYPE_CHECKING:
    from kb.documents.catalog import GuideSummary
    from kb.import_export.manifest import Manifest
    from kb.ingest.jobs.status import Job
    from kb.ingest.report import IngestReport
    from kb.ingest.sources import SourceStatus

_MAX_ITEMS_SHOWN = 20
_QUEUE_DELAY_THRESHOLD = timedelta(seconds=5)


def format_export_counts(manifest: "Manifest") -> str:
    return (
        f"{format_count(len(manifest.guides), 'guide')}, "
        f"{format_count(len(manifest.owners), 'owner')} "
        f"and {format_count(len(manifest.error_guides), 'error guide')}"
    )


def print_report(name: str, report: "IngestReport", error: str | None) -> None:
    print_text(f"{name}: {_format_report_counts(report)}.")
    for item in report.skipped[:_MAX_ITEMS_SHOWN]:
        print_text(f"  Skipped {item.path}: {item.reason}", "dim")
    if omitted := report.skipped[_MAX_ITEMS_SHOWN:]:
        print_text(f"  Skipped {len(omitted):,} more; --json names them all.", "dim")
    for item in report.suspect[:_MAX_ITEMS_SHOWN]:
        print_text(f"  Suspect {item.path}: {item.reason}", "yellow")
    for warning in report.warnings:
        print_text(f"  Warning: {warning}", "yellow")
    for item in report.failed:
        print_text(f"  Failed {item.path}: {item.reason}", "red")
    for message in dict.fromkeys([report.error_summary, error]):
        if message and message != report.first_failure:
            print_text(f"  {message}", "red")


def _format_report_counts(report: "IngestReport") -> str:
    required_counts = {
        name: getattr(report, name) for name in ("added", "updated", "unchanged", "removed")
    }
    optional_counts = {
        "relabeled": report.relabeled,
        "left out as restricted": report.restricted,
        "skipped": len(report.skipped),
        "suspect": len(report.suspect),
        "failed": len(report.failed),
    }
    counts = required_counts | {name: count for name, count in optional_counts.items() if count}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def describe_delay(job: "Job") -> str | None:
    """Return why an unfinished `job` is not progressing, or None if it is."""
    if job.error:
        return f"{job.error} Trying again…"
    if job.status == "queued" and datetime.now(UTC) - job.created_at > _QUEUE_DELAY_THRESHOLD:
        return "Waiting for an earlier job of this source…"
    return None


def print_sources(sources: Sequence["SourceStatus"]) -> None:
    if not sources:
        print_text("There are no guides yet. Add some with: aem-kb ingest DIRECTORY")
        return
    rows = [
        (
            f"{source.guides:,}",
            source.kind,
            source.authority,
            source.edition or "",
            _format_timestamp(source.synced_at),
            _format_interval(source.sync_interval),
            source.name,
        )
        for source in sources
    ]
    print_table(("Guides", "Kind", "Authority", "Edition", "Last read", "Every", "Source"), rows)
    for source in sources:
        if source.error:
            print_text(f"{source.name}: {source.error}", "red")


def print_guides(guides: Iterable["GuideSummary"]) -> None:
    rows = [
        (guide.id, guide.category, guide.edition or "", f"{guide.title} ({guide.path})")
        for guide in guides
    ]
    print_table(("Id", "Category", "Edition", "Guide"), rows)


def print_jobs(jobs: Sequence["Job"]) -> None:
    if not jobs:
        print_text("There are no jobs.")
        return
    rows = [
        (
            job.id,
            job.status,
            _format_timestamp(job.created_at),
            f"{job.name}: {_format_job_outcome(job)}",
        )
        for job in jobs
    ]
    print_table(("Id", "Status", "Created", "Job"), rows)


def _format_job_outcome(job: "Job") -> str:
    if job.status == "running":
        return f"{job.report.done:,} of {job.report.total or '?'}"
    return job.error or (
        "waiting for a worker" if job.status == "queued" else _format_report_counts(job.report)
    )


def _format_timestamp(timestamp: datetime | None) -> str:
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M}" if timestamp else "never"


def _format_interval(interval: timedelta | None) -> str:
    if not interval:
        return ""
    minutes = round(interval.total_seconds() / 60)
    units = (("d", 24 * 60), ("h", 60), ("m", 1))
    return next(f"{minutes // size}{unit}" for unit, size in units if minutes % size == 0)
