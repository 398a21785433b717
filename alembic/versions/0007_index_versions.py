"""Index versions, curators' decisions, cache invalidations and unknown costs."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

# Triggers, so that no writer can bypass them: neither a sync nor a statement in psql.
DECISION_TRIGGERS = """
CREATE FUNCTION record_guide_decision() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO guide_decisions
        (source, path, content_hash, fingerprint, guide_id, retired_at, verified_by, verified_at)
    VALUES (NEW.source, NEW.path, NEW.content_hash, NEW.fingerprint, NEW.id,
            NEW.retired_at, NEW.verified_by, NEW.verified_at)
    ON CONFLICT (source, path, content_hash) DO UPDATE SET
        fingerprint = NEW.fingerprint, guide_id = NEW.id, retired_at = NEW.retired_at,
        verified_by = NEW.verified_by, verified_at = NEW.verified_at, recorded_at = now();
    RETURN NULL;
END $$;

CREATE TRIGGER record_decision_after_insert AFTER INSERT ON aem_guides FOR EACH ROW
    WHEN (num_nonnulls(NEW.retired_at, NEW.verified_at) > 0)
    EXECUTE FUNCTION record_guide_decision();
-- Clearing a mark on the same text is a decision too. Replacing the text is not.
CREATE TRIGGER record_decision_after_update AFTER UPDATE ON aem_guides FOR EACH ROW
    WHEN (num_nonnulls(NEW.retired_at, NEW.verified_at) > 0
          OR num_nonnulls(OLD.retired_at, OLD.verified_at) > 0
             AND NEW.content_hash = OLD.content_hash)
    EXECUTE FUNCTION record_guide_decision();

CREATE FUNCTION move_guide_decisions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    WITH moved AS (
        DELETE FROM guide_decisions WHERE (source, path) = (OLD.source, OLD.path) RETURNING *
    )
    INSERT INTO guide_decisions (source, path, content_hash, fingerprint, guide_id,
                                 retired_at, verified_by, verified_at, recorded_at)
    SELECT NEW.source, NEW.path, content_hash, fingerprint, NEW.id,
           retired_at, verified_by, verified_at, recorded_at
    FROM moved ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE TRIGGER move_decisions AFTER UPDATE OF source, path ON aem_guides FOR EACH ROW
    WHEN ((NEW.source, NEW.path) <> (OLD.source, OLD.path))
    EXECUTE FUNCTION move_guide_decisions();

CREATE FUNCTION delete_guide_decisions() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM guide_decisions WHERE (source, path) = (OLD.source, OLD.path);
    RETURN NULL;
END $$;

-- No sync deletes or recreates a guide of these origins.
CREATE TRIGGER delete_decisions AFTER DELETE ON aem_guides FOR EACH ROW
    WHEN (OLD.origin IN ('upload', 'slack', 'sample'))
    EXECUTE FUNCTION delete_guide_decisions();

-- The audit log refers to a guide by id, so a decision stays undoable when the guide is recreated.
CREATE FUNCTION reuse_guide_id() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.id := coalesce((
        SELECT max(guide_id) FROM guide_decisions
        WHERE (source, path) = (NEW.source, NEW.path)
          AND NOT EXISTS (SELECT FROM aem_guides WHERE id = guide_id)
    ), NEW.id);
    RETURN NEW;
END $$;

CREATE TRIGGER reuse_id BEFORE INSERT ON aem_guides FOR EACH ROW EXECUTE FUNCTION reuse_guide_id();
"""

COPY_DECISIONS = """
INSERT INTO guide_decisions
    (source, path, content_hash, fingerprint, guide_id, retired_at, verified_by, verified_at)
SELECT source, path, content_hash, fingerprint, id, retired_at, verified_by, verified_at
FROM aem_guides WHERE num_nonnulls(retired_at, verified_at) > 0
ON CONFLICT DO NOTHING
"""

# A re-parse of a source's file must not overwrite the upload that replaced it.
MARK_REPLACEMENTS = """
UPDATE aem_guides SET fingerprint = fingerprint || '/replaced'
WHERE fingerprint IS NOT NULL AND id IN (
    SELECT guide.id FROM ingest_jobs AS job JOIN aem_guides AS guide ON guide.id = ANY(guide_ids)
    WHERE job.source IS NULL AND guide.updated_at BETWEEN job.created_at AND job.finished_at
)
"""

ADD_CHUNK_BOUNDARIES = r"""
ALTER TABLE guide_chunks
    ADD separator text NOT NULL DEFAULT E'\n\n',
    ADD prefix_length smallint NOT NULL DEFAULT 0,
    ADD suffix_length smallint NOT NULL DEFAULT 0
"""

# See kb.search.backends.postgres.vector_index.
DISABLE_FAULTY_VACUUM = """
DO $$ BEGIN
    IF (SELECT string_to_array(extversion, '.')::int[] < '{0,8,4}'
        FROM pg_extension WHERE extname = 'vector') THEN
        ALTER TABLE guide_chunks SET (vacuum_index_cleanup = off);
    END IF;
END $$
"""


def upgrade() -> None:
    _add_version_column("aem_guides", "index_version")
    _add_version_column("kb_state", "masking_version")
    op.add_column(
        "aem_guides",
        sa.Column("has_stale_vectors", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    op.create_index(
        "aem_guides_index_version", "aem_guides", ["has_stale_vectors", "index_version"]
    )
    op.execute(ADD_CHUNK_BOUNDARIES)
    op.execute(DISABLE_FAULTY_VACUUM)
    op.alter_column("questions", "cost", nullable=True)
    op.add_column("questions", sa.Column("cache_key", sa.Text))
    op.create_table(
        "cache_invalidations",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("created_at", sa.DateTime(True), nullable=False, server_default=sa.func.now()),
    )
    _create_decisions()


def _add_version_column(table: str, name: str) -> None:
    op.add_column(table, sa.Column(name, sa.Integer, nullable=False, server_default="0"))


def _create_decisions() -> None:
    op.create_table(
        "guide_decisions",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("path", sa.Text, primary_key=True),
        sa.Column("content_hash", sa.Text, primary_key=True),
        sa.Column("fingerprint", sa.Text),
        sa.Column("guide_id", sa.BigInteger),
        sa.Column("retired_at", sa.DateTime(True)),
        sa.Column("verified_by", sa.Text),
        sa.Column("verified_at", sa.DateTime(True)),
        sa.Column("recorded_at", sa.DateTime(True), nullable=False, server_default=sa.func.now()),
    )
    op.execute(DECISION_TRIGGERS)
    op.execute(MARK_REPLACEMENTS)
    # Pending trigger events would block an ALTER TABLE in a later migration of this transaction.
    op.execute("SET CONSTRAINTS revise IMMEDIATE; SET CONSTRAINTS revise DEFERRED")
    op.execute(COPY_DECISIONS)
