"""Error guides get an edition, an ID and extra columns, and their code becomes optional."""

import re
from itertools import count
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0011"
down_revision = "0010"

# What teams typed because the code was required.
PLACEHOLDER = re.compile(
    r"(?i)[-–—?_/ ]*|n[./ ]?a|k\.? ?a|none|null|nil|tb[dca]|no code|not applicable|unknown"
    r"|keine?r?|aucun|ninguno|なし|無し|无|無"
)
AUDIT_LOG = sa.table(
    "audit_log",
    sa.column("id"),
    sa.column("kind"),
    sa.column("key"),
    sa.column("undone_at"),
    sa.column("before", JSONB(none_as_null=True)),
    sa.column("after", JSONB(none_as_null=True)),
)
SELECT_KEYS = sa.text("SELECT id, error_code, title FROM error_guides ORDER BY id")
NEXT_ID = sa.text("SELECT nextval(pg_get_serial_sequence('error_guides', 'id'))")
CLEAR_CODE = sa.text("UPDATE error_guides SET error_code = '', title = :title WHERE id = :id")


def upgrade() -> None:
    for name in ("applies_to", "reference"):
        op.add_column("error_guides", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.add_column(
        "error_guides", sa.Column("extra_columns", JSONB, nullable=False, server_default="[]")
    )
    op.drop_constraint("error_guides_error_code_title_key", "error_guides")
    op.create_unique_constraint(
        "error_guides_key", "error_guides", ["error_code", "title", "applies_to", "reference"]
    )
    connection = op.get_bind()
    convert_audit_rows(connection)
    clear_placeholder_codes(connection)


def clear_placeholder_codes(connection: sa.Connection) -> None:
    """Guides that differed only in their placeholder get numbered titles, so that all stay."""
    used_titles = set()
    for guide_id, code, title in connection.execute(SELECT_KEYS).all():
        if PLACEHOLDER.fullmatch(code):
            candidates = (f"{title} ({number})" if number > 1 else title for number in count(1))
            new_title = next(candidate for candidate in candidates if candidate not in used_titles)
            used_titles.add(new_title)
            connection.execute(CLEAR_CODE, {"id": guide_id, "title": new_title})


def convert_audit_rows(connection: sa.Connection) -> None:
    """Key curators' changes by guide id, so that they can still be undone.

    An old row has a code as its key, and all guides of that code by title as its states. It
    changed one guide. Rows are read newest first, to follow that guide through its renames.
    """
    id_by_key = {(row.error_code, row.title): row.id for row in connection.execute(SELECT_KEYS)}
    changes = sa.select(AUDIT_LOG).where(AUDIT_LOG.c.kind == "error")
    for change in connection.execute(changes.order_by(AUDIT_LOG.c.id.desc())).all():
        before = find_changed_guide(change.key, change.before or {}, change.after or {})
        after = find_changed_guide(change.key, change.after or {}, change.before or {})
        is_in_effect = change.undone_at is None
        guide_id = None
        if after and is_in_effect:
            guide_id = id_by_key.pop((change.key, after["title"]), None)
        guide_id = guide_id or connection.scalar(NEXT_ID)
        if before and is_in_effect:
            id_by_key[change.key, before["title"]] = guide_id
        connection.execute(
            sa.update(AUDIT_LOG)
            .where(AUDIT_LOG.c.id == change.id)
            .values(key=str(guide_id), before=before, after=after)
        )


def find_changed_guide(
    code: str, guides: dict[str, Any], other_guides: dict[str, Any]
) -> dict[str, Any] | None:
    """Return the new state of the guide in `guides` that `other_guides` lacks or has changed."""
    for title, guide in guides.items():
        if guide != other_guides.get(title):
            return {
                **guide,
                "error_code": "" if PLACEHOLDER.fullmatch(code) else code,
                "title": title,
                "applies_to": "",
                "reference": "",
                "extra_columns": [],
            }
    return None
