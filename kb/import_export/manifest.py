"""An export's manifest: one JSON object of arrays, written and read a row at a time."""

import codecs
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from importlib.resources.abc import Traversable
from itertools import islice
from pathlib import Path
from typing import IO, Any, Generic, Self, TypeVar

import ijson
from pydantic import BaseModel, Field, ValidationError, model_validator

from kb.aem.extra_columns import ExtraColumn
from kb.connectors.base import SourceConfig, mask_location
from kb.connectors.export_detection import MANIFEST_NAME
from kb.connectors.registry import CONNECTOR_TYPES
from kb.core.editions import Authority, Edition
from kb.core.errors import InvalidInputError
from kb.documents.decisions import Decision

# Version 1 has no `decisions`, includes every removed guide, and lacks the fields with a default.
FORMAT_VERSION = 2
SUPPORTED_VERSIONS = (1, 2)
MAX_NESTING_DEPTH = 20
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error)

RowModel = TypeVar("RowModel", bound=BaseModel)


class ExportedSource(SourceConfig):
    requires_credentials: bool = False

    @model_validator(mode="before")
    @classmethod
    def _detect_credentials(cls, row: Any) -> Any:
        """Version 1 has the credentials in `location`, from which validation removes them."""
        location = str(row.get("location")) if isinstance(row, dict) else ""
        return row | {"requires_credentials": True} if mask_location(location) != location else row


class ExportedGuide(BaseModel):
    file: str = Field(pattern=r"^(guides|retired)/[\w-]+\.md$")
    source: str
    path: str
    origin: str
    title: str
    category: str
    description: str
    tags: tuple[str, ...]
    url: str | None
    fingerprint: str | None
    modified_at: datetime | None
    verified_by: str | None
    verified_at: datetime | None
    retired_at: datetime | None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    index_version: int = 0
    authority: Authority = "team"
    edition: Edition | None = None
    is_edition_declared: bool = False
    is_date_known: bool = False

    @model_validator(mode="after")
    def _detect_known_date(self) -> Self:
        """Version 1 does not say. In practice, only a date from front matter is at midnight."""
        if self.modified_at and "is_date_known" not in self.model_fields_set:
            connector_type = CONNECTOR_TYPES.get(self.origin)
            is_file = connector_type and connector_type.has_file_paths
            is_midnight = self.modified_at.timestamp() % (24 * 3600) == 0
            self.is_date_known = not is_file or (is_midnight and self.modified_at.year >= 2000)
        return self


class ExportedOwner(BaseModel):
    page_path: str
    owner_name: str
    owner_email: str
    team: str
    origin: str
    extra_columns: list[ExtraColumn] = []


class ExportedErrorGuide(BaseModel):
    error_code: str
    title: str
    symptoms: str
    solution: str
    origin: str
    applies_to: str = ""
    reference: str = ""
    extra_columns: list[ExtraColumn] = []


@dataclass(frozen=True)
class ManifestSection(Generic[RowModel]):
    """One array of the manifest. Each iteration reads it from `file` again."""

    file: Traversable
    name: str
    model_class: type[RowModel]
    row_count: int

    def __len__(self) -> int:
        return self.row_count

    def __iter__(self) -> Iterator[RowModel]:
        with _open_json(self.file) as stream:
            rows = ijson.items(stream, f"{self.name}.item", use_float=True)
            # Without the limit, ijson would parse the later sections too.
            for index, row in enumerate(islice(rows, self.row_count)):
                yield self._validate_row(index, row)

    def _validate_row(self, index: int, row: Any) -> RowModel:
        try:
            return self.model_class.model_validate(row)
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, (self.name, index, *first_error["loc"])))
            raise InvalidInputError(
                f"{MANIFEST_NAME} is damaged at {location}: {first_error['msg']}."
            ) from None


class Manifest:
    """The sections of the manifest in `export`. Their rows are read only when iterated."""

    def __init__(self, export: Traversable, row_counts: Mapping[str, int]) -> None:
        def create_section(name: str, model_class: type[RowModel]) -> ManifestSection[RowModel]:
            if name not in row_counts:
                raise InvalidInputError(
                    f"{MANIFEST_NAME} is damaged at {name}: a list is required."
                )
            return ManifestSection(
                export.joinpath(MANIFEST_NAME), name, model_class, row_counts[name]
            )

        self.sources = create_section("sources", ExportedSource)
        self.decisions = create_section("decisions", Decision)
        self.guides = create_section("guides", ExportedGuide)
        self.error_guides = create_section("error_guides", ExportedErrorGuide)
        self.owners = create_section("owners", ExportedOwner)


def write_manifest(directory: Path, sections: Mapping[str, Iterable[BaseModel]]) -> dict[str, int]:
    """Write one row per line, and return each section's row count."""
    row_counts = dict.fromkeys(sections, 0)
    with (directory / MANIFEST_NAME).open("w", encoding="utf-8", newline="\n") as file:
        file.write(f'{{\n  "version": {FORMAT_VERSION}')
        for name, rows in sections.items():
            file.write(f',\n  "{name}": [')
            for row in rows:
                file.write(f"{',' if row_counts[name] else ''}\n    {row.model_dump_json()}")
                row_counts[name] += 1
            file.write("\n  ]")
        file.write("\n}\n")
    return row_counts


def read_manifest(export: Traversable) -> Manifest:
    """Check the syntax and version, or raise `InvalidInputError`. Rows are validated lazily."""
    with _open_json(export.joinpath(MANIFEST_NAME)) as stream:
        version, row_counts = _scan_top_level(stream)
    if version not in SUPPORTED_VERSIONS:
        raise InvalidInputError(
            f"The export's version is {str(version)[:20]}, not format version 1 to "
            f"{FORMAT_VERSION}. Upgrade aem-kb."
        )
    return Manifest(export, row_counts | ({"decisions": 0} if version == 1 else {}))


def _scan_top_level(stream: IO[bytes]) -> tuple[object, dict[str, int]]:
    """Return the value of `version`, and the length of each top-level array."""
    version, key, depth = None, "", 0
    row_counts: dict[str, int] = {}
    for event, value in ijson.basic_parse(stream):
        if event in ("end_map", "end_array"):
            depth -= 1
            continue
        if depth == 1 and event == "map_key":
            if (key := value) in row_counts:
                raise InvalidInputError(f'{MANIFEST_NAME} is damaged: it has "{key}" twice.')
        elif depth == 1 and key == "version":
            version = value
        elif depth == 1 and event == "start_array":
            row_counts[key] = 0
        elif depth == 2 and key in row_counts:
            row_counts[key] += 1
        if event in ("start_map", "start_array") and (depth := depth + 1) > MAX_NESTING_DEPTH:
            raise InvalidInputError(
                f"{MANIFEST_NAME} is damaged: it nests over {MAX_NESTING_DEPTH} levels."
            )
    return version, row_counts


@contextmanager
def _open_json(file: Traversable) -> Iterator[IO[bytes]]:
    try:
        with file.open("rb") as stream:
            if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                stream.seek(0)
            yield stream
    except (ijson.JSONError, UnicodeError) as error:
        raise InvalidInputError(
            f"{MANIFEST_NAME} is not JSON: {str(error).splitlines()[0]}."
        ) from None
    except READ_ERRORS:
        raise InvalidInputError(
            f"The export is damaged: {MANIFEST_NAME} is missing or unreadable."
        ) from None
