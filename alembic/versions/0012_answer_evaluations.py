"""The latest scores of each question of `aem-kb eval --answers`."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "answer_evaluations",
        sa.Column("case_digest", sa.Text, primary_key=True),
        sa.Column("scores", JSONB, nullable=False),
    )
