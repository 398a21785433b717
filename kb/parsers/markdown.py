"""Parses Markdown files and their YAML or TOML front matter."""

import re
import tomllib
from contextlib import suppress
from typing import Any

import yaml

from kb.core.editions import Edition, parse_editions
from kb.core.limits import ParserLimits
from kb.core.text import parse_iso_datetime
from kb.parsers.encoding import decode_text
from kb.parsers.markdown_cleanup import clean_front_matter_value
from kb.parsers.support_articles import parse_article_date, parse_environment_editions
from kb.parsers.types import ParsedDocument

_FRONT_MATTER = re.compile(
    r"\s*(?P<fence>---|\+\+\+)[ \t]*\n(?P<fields>.{0,100000}?)^(?:(?P=fence)|\.\.\.)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
_FIELD = re.compile(r"^(\w[\w -]{0,60}?) *[:=](.*(?:\n[ \t-].*)*)", re.MULTILINE)
_FIELD_ALIASES = {
    "title": ("title",),
    "category": ("category", "categories"),
    "description": ("description", "summary"),
    "tags": ("tags", "keywords", "labels"),
    "url": ("url", "source_url", "canonical_url"),
    "modified_at": (
        *("modified_at", "updated", "last_updated", "last_modified", "lastmod"),
        *("last_substantial_update", "date"),
    ),
    "article_date": ("article_published_date",),
    "edition": ("edition", "editions", "aem_edition"),
    "applies_to": ("applies_to", "appliesto", "version", "versions", "aem_version"),
}
# The base loader keeps every value as text, so `title: 404` and `tags: [no]` remain strings.
_YAML_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def parse_document(path: str, data: bytes, limits: ParserLimits) -> ParsedDocument:
    fields, body = _split_front_matter(decode_text(data))
    values = {name: _list_values(fields, name) for name in _FIELD_ALIASES}
    first_values = {name: texts[0] for name, texts in values.items() if texts}
    url = first_values.get("url", "")
    editions = _parse_declared_editions(fields)
    if not editions and "article_number" in fields:
        editions = parse_environment_editions(body)
    return ParsedDocument(
        path,
        clean_front_matter_value(first_values.get("title", "")),
        body,
        category=first_values.get("category"),
        description=clean_front_matter_value(first_values.get("description", "")),
        tags=tuple(tag for key in _FIELD_ALIASES["tags"] for tag in _parse_tags(fields.get(key))),
        url=url if url.lower().startswith(("http://", "https://")) else None,
        modified_at=next(filter(None, map(parse_iso_datetime, values["modified_at"])), None)
        or parse_article_date(first_values.get("article_date", "")),
        editions=editions,
    )


def _list_values(fields: dict[str, Any], name: str) -> list[str]:
    """Return the values of the field `name` and of its aliases."""
    return [text for key in _FIELD_ALIASES[name] for text in _list_strings(fields.get(key))]


def _parse_declared_editions(fields: dict[str, Any]) -> frozenset[Edition]:
    labels = (", ".join(_list_values(fields, name)) for name in ("edition", "applies_to"))
    return next(filter(None, map(parse_editions, labels)), frozenset())


def _split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    block = _FRONT_MATTER.match(text)
    if not block:
        return {}, text
    fields = _parse_fields(block["fields"], is_toml=block["fence"] == "+++")
    # Prose between two horizontal rules, even "Note: ...", is not front matter.
    is_prose = block["fields"].strip() and not any(
        key[:1].islower() or _normalize_key(key) in _FIELD_ALIASES
        for key in fields
        if " " not in key
    )
    fields = {_normalize_key(key): value for key, value in fields.items()}
    if is_prose and not _parse_declared_editions(fields):
        return {}, text
    return fields, text[block.end() :]


def _normalize_key(key: str) -> str:
    return re.sub("[ -]|(?<=[a-z])(?=[A-Z][a-z])", "_", key).lower()


def _parse_fields(block: str, *, is_toml: bool) -> dict[str, Any]:
    with suppress(yaml.YAMLError, tomllib.TOMLDecodeError):
        fields = tomllib.loads(block) if is_toml else yaml.load(block, _YAML_LOADER)
        return fields if isinstance(fields, dict) else {}
    # Authors write `title: Error: 404`, which is invalid YAML, so parse each field separately.
    return {key: _parse_value(value) for key, value in _FIELD.findall(block)}


def _parse_value(raw_value: str) -> Any:
    with suppress(yaml.YAMLError):
        value = yaml.load(raw_value.replace("\t", " "), _YAML_LOADER)
        if not isinstance(value, dict):
            return value
    return raw_value.strip()


def _list_strings(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [str(item) for item in values if item and not isinstance(item, list | dict)]


def _parse_tags(value: Any) -> list[str]:
    return value.split(",") if isinstance(value, str) else _list_strings(value)
