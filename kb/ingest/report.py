"""The progress and the outcome of an ingestion job."""

from pydantic import BaseModel, Field

from kb.connectors.base import ALIASED_FIELDS, ItemError


class IngestReport(BaseModel):
    model_config = ALIASED_FIELDS

    done: int = 0  # files or pages processed
    total: int | None = None
    added: int = 0  # this and the following fields count documents; an archive contains several
    updated: int = 0
    unchanged: int = 0
    removed: int = 0
    restricted: int = 0
    relabeled: int = 0  # stored documents that got the source's new authority or edition
    # Missing from the source, but too many to remove without confirmation.
    pending_deletion_count: int = Field(
        default=0, validation_alias="unconfirmed", serialization_alias="unconfirmed"
    )
    suspect: list[ItemError] = []  # new versions that look like an outage, and were not stored
    failed: list[ItemError] = []
    skipped: list[ItemError] = []
    warnings: list[str] = []
    incomplete: str | None = None  # why the listing of the source is incomplete

    @property
    def searchable_count(self) -> int:
        return self.added + self.updated + self.unchanged

    @property
    def error_summary(self) -> str | None:
        """The most important error in one line, or None if the job needs no attention."""
        if self.incomplete:
            return self.incomplete
        if self.suspect:
            return (
                f"The run is suspect: the new text of {len(self.suspect):,} of its documents looks "
                f"like an outage ({self.suspect[0].path}: {self.suspect[0].reason}) Their stored "
                "versions were kept, and nothing missing was removed. If the change is real, run "
                "it again with --yes."
            )
        if self.pending_deletion_count:
            return (
                f"{self.pending_deletion_count:,} documents, over half, are missing from the "
                "source and were kept. To remove them, ingest it again with --yes."
            )
        return self.first_failure

    @property
    def first_failure(self) -> str | None:
        if not self.failed:
            return None
        suffix = f" ({len(self.failed) - 1:,} more failed.)" if self.failed[1:] else ""
        return f"{self.failed[0].path}: {self.failed[0].reason}{suffix}"

    def increment_count(self, change: str, document_count: int = 1) -> None:
        setattr(self, change, getattr(self, change) + document_count)

    def merge_previous(self, previous_report: "IngestReport") -> "IngestReport":
        """Add the changes of an interrupted attempt, which this one counted as unchanged."""
        written_count = previous_report.added + previous_report.updated
        return self.model_copy(
            update={
                "added": self.added + previous_report.added,
                "updated": self.updated + previous_report.updated,
                "unchanged": max(0, self.unchanged - written_count),
                "removed": self.removed + previous_report.removed,
                "relabeled": self.relabeled + previous_report.relabeled,
                "warnings": previous_report.warnings + self.warnings,
            }
        )
