"""The columns of a team's sheet that are no field of ours, such as Backup or Notes."""

import re
from collections.abc import Iterable
from functools import lru_cache

from typing_extensions import TypedDict  # pydantic requires it before Python 3.12

from kb.core.masking import get_label_kind, mask
from kb.core.text import sanitize_text

MAX_SHOWN_VALUE_CHARACTERS = 1000

BACKUP_HEADING = re.compile(
    r"back-? ?up|deputy|delegate|secondary|stand-?in|substitute|vertret|suppl[ée]ant|rempla[çc]ant"
    r"|suplente|sustitut|副担当|代理|备份|备用|后备",
    re.IGNORECASE,
)

# "Password protected" has such values, and they reveal nothing.
_FLAG_VALUE = re.compile(
    r"yes|no|[ynx-]|true|false|n/a|none|ja|nein|oui|non|s[ií]|はい|いいえ|あり|なし|是|否|pass|fail",
    re.IGNORECASE,
)


class ExtraColumn(TypedDict):
    """A row stores a list of these, in the sheet's order and without empty values."""

    heading: str
    value: str


def format_extra_columns(columns: Iterable[ExtraColumn]) -> list[str]:
    """Return a line of plain text, `Heading: value`, for each column."""
    return [f"{column['heading']}: {_shorten_value(column['value'])}" for column in columns]


def mask_extra_columns(columns: Iterable[ExtraColumn]) -> list[ExtraColumn]:
    """Mask the secrets in each value, and the whole value if its heading names a secret."""
    return [
        {"heading": mask_cell(column["heading"]), "value": _mask_value(column)}
        for column in columns
    ]


@lru_cache(maxsize=10_000)  # names, teams and headings repeat over many rows
def mask_cell(value: str) -> str:
    return mask(sanitize_text(value)).text


@lru_cache(maxsize=1000)
def get_secret_kind(heading: str) -> str | None:
    """Return the kind of secret that a column with `heading` contains, if any.

    "Password" counts anywhere in `heading`. "Token" and "key" have other meanings too, so they
    count only as its subject.
    """
    words = re.findall(r"(?i:mot de passe)|[^\W_]+", heading)
    if any(get_label_kind(word) in ("password", "credentials") for word in words):
        return "password"
    parts = [heading, *re.split(r"\s*[/,&(（]\s*|\s+(?:for|für|pour|para)\s+", heading)]
    return next(filter(None, map(get_label_kind, parts)), None)


def _mask_value(column: ExtraColumn) -> str:
    kind = get_secret_kind(column["heading"])
    if kind and not _FLAG_VALUE.fullmatch(column["value"]):
        return f"[masked {kind}]"
    return mask_cell(column["value"])


def _shorten_value(value: str) -> str:
    """Return one line, so that a value cannot pass for another column."""
    line = " ".join(value.split())
    if len(line) > MAX_SHOWN_VALUE_CHARACTERS:
        return f"{line[:MAX_SHOWN_VALUE_CHARACTERS]}…"
    return line
