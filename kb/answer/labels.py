"""The labels that tell Claude each document's authority, verification, edition and date.

They are the brackets at the start of a title. A document's own title and text cannot contain a
label, because its brackets are replaced.
"""

import re
import unicodedata

from kb.answer.types import Citation
from kb.core.editions import Edition
from kb.core.text import normalize_to_single_line

MAX_TITLE_CHARACTERS = 300

_EDITION_LABELS: dict[Edition, str] = {"6.5": "AEM 6.5", "cloud": "Cloud Service"}
_PARENTHESES_BY_CATEGORY = {"Ps": "(", "Pe": ")"}  # Unicode's opening and closing punctuation
_LABEL_START = re.compile(
    r"[\[［【〔⟦](?=\W{0,5}(?:id[^\w=\]]{1,5}R?\d|team(?:,| runbook)|verified \d))", re.IGNORECASE
)


def format_labelled_title(
    source: Citation, title: str, *details: str, max_characters: int = MAX_TITLE_CHARACTERS
) -> str:
    """Return the labels of `source`, then `details`, then `title`, which must be masked."""
    labels = [
        source.document_id and f"id {source.document_id}",
        {"error_guide": "team runbook", "page_status": "live"}.get(source.kind, source.authority),
        f"verified {source.verified_at:%Y-%m}" if source.verified_at else None,
        source.edition and _EDITION_LABELS[source.edition],
        f"updated {source.modified_at:%Y-%m}" if source.modified_at else None,
        *details,
    ]
    plain_title = "".join(
        _PARENTHESES_BY_CATEGORY.get(unicodedata.category(character), character)
        for character in normalize_to_single_line(title)[:max_characters]
    )
    return f"[{', '.join(filter(None, labels))}] {plain_title}"


def escape_labels(text: str) -> str:
    """Replace the opening bracket of anything in `text` that starts like a label."""
    return _LABEL_START.sub("(", text)
