"""A second revision token, for the tables from which site names are derived."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

UPDATE_REVISION = """
CREATE OR REPLACE FUNCTION update_revision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('aem_kb.revised', true) IS DISTINCT FROM 'yes' THEN
        UPDATE kb_state SET revision = gen_random_uuid();
        PERFORM set_config('aem_kb.revised', 'yes', true);
    END IF;
    IF TG_TABLE_NAME IN ('page_owners', 'aem_pages')
        AND current_setting('aem_kb.sites_revised', true) IS DISTINCT FROM 'yes'
    THEN
        UPDATE kb_state SET site_revision = gen_random_uuid();
        PERFORM set_config('aem_kb.sites_revised', 'yes', true);
    END IF;
    RETURN NULL;
END $$
"""


def upgrade() -> None:
    default = sa.func.gen_random_uuid()
    op.add_column(
        "kb_state", sa.Column("site_revision", sa.Uuid, nullable=False, server_default=default)
    )
    op.execute(UPDATE_REVISION)
