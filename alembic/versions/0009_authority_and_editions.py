"""The authority and edition of sources and guides, and whether a guide's date is known."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

# The date of a file or an object is its front matter's or its timestamp. Only the former is at
# midnight in practice. The next sync parses every file again, and corrects the exceptions.
MARK_KNOWN_DATES = """
UPDATE aem_guides SET is_date_known = true
WHERE modified_at IS NOT NULL AND (
    origin NOT IN ('folder', 'bucket')
    OR CAST(modified_at AT TIME ZONE 'UTC' AS time) = '00:00' AND modified_at >= '2000-01-01'
)
"""


def upgrade() -> None:
    for table in ("aem_guides", "sources"):
        op.add_column(table, sa.Column("authority", sa.Text, nullable=False, server_default="team"))
        op.add_column(table, sa.Column("edition", sa.Text))
    for name in ("is_edition_declared", "is_date_known"):
        column = sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column("aem_guides", column)
    for name in ("authority", "edition"):
        op.create_index(f"aem_guides_{name}", "aem_guides", [name, "id"])
    op.execute(MARK_KNOWN_DATES)
    # Pending trigger events would block an ALTER TABLE in a later migration of this transaction.
    op.execute("SET CONSTRAINTS revise IMMEDIATE; SET CONSTRAINTS revise DEFERRED")
