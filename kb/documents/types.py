"""The indexer's input."""

from dataclasses import dataclass
from datetime import datetime

from kb.core.editions import Authority, Edition

Identity = tuple[str, str]  # source and path


@dataclass(frozen=True, kw_only=True)
class Document:
    """A guide's text and metadata, before it is masked and stored."""

    source: str  # a URL, an absolute path or a name
    path: str  # unique within the source
    origin: str  # the kind of source: folder, web, confluence, upload, slack, aem, sample
    title: str
    content: str  # Markdown
    category: str
    description: str = ""
    tags: tuple[str, ...] = ()
    url: str | None = None
    fingerprint: str | None = None  # of the original, so that an unchanged one is not parsed again
    authority: Authority = "team"
    edition: Edition | None = None
    is_edition_declared: bool = False  # by the document itself, which overrides its source
    modified_at: datetime | None = None
    is_date_known: bool = True  # false if `modified_at` is only a file's timestamp
    verified_by: str | None = None
    verified_at: datetime | None = None
    # Set for a document from an export. None keeps the stored value, or the default.
    retired_at: datetime | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None

    @property
    def identity(self) -> Identity:
        return self.source, self.path
