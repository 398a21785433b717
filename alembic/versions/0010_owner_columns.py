"""Page owners as teams keep them: extra columns, wildcards, shared cells and lookup by name."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0010"
down_revision = "0009"

FUNCTIONS = {
    "get_path_shape(path text) RETURNS text": r"""
        regexp_replace(regexp_replace(path, '/[^/*]+(?=/|$)', '/', 'g'), '[^/*]', '?', 'g')
    """,
    "get_name_key(name text) RETURNS text": r"""
        left(lower(regexp_replace(
            normalize(name, NFKD), '[^0-9A-Za-z\u00c0-\u02ff\u0370-\u1fff\u3040-\uffff]', '', 'g'
        )), 200)
    """,
    "get_last_segment(path text) RETURNS text": "reverse(split_part(reverse(path), '/', 1))",
    # The comma in "Lee, Ann" separates no people.
    "split_people(names text) RETURNS text[]": r"""
        regexp_split_to_array(
            regexp_replace(names, '^([^ ,]+),', '\1'), ' *[/;,&+\u3001\uff0c\uff0f] *| (and|und) '
        )
    """,
}
PATH_PREFIX = """((page_path COLLATE "C") || '/')"""
IS_PATTERN = sa.text("strpos(page_path, '*') > 0")


def upgrade() -> None:
    for signature, expression in FUNCTIONS.items():
        op.execute(
            f"CREATE FUNCTION {signature} LANGUAGE sql IMMUTABLE PARALLEL SAFE "
            f"AS $body$ SELECT {expression} $body$"
        )
    op.add_column(
        "page_owners", sa.Column("extra_columns", JSONB, nullable=False, server_default="[]")
    )
    op.add_column("page_owners", sa.Column("name_keys", sa.ARRAY(sa.Text)))
    segment_key = "get_name_key(get_last_segment(page_path))"
    for table, name, key in (
        ("page_owners", "segment", segment_key),
        ("aem_pages", "segment", segment_key),
        ("aem_pages", "title", "get_name_key(title)"),
    ):
        expressions = [sa.text(key), sa.text(PATH_PREFIX)]
        op.create_index(f"{table}_by_{name}", table, expressions)
    for name, expression in {
        "shape": "get_path_shape(page_path)",
        "pattern_segment": segment_key,
    }.items():
        op.create_index(
            f"page_owners_by_{name}",
            "page_owners",
            [sa.text(expression)],
            postgresql_where=IS_PATTERN,
        )
    for name, expression, condition in (
        ("name_key", "name_keys", "name_keys IS NOT NULL"),
        (
            "shared_name",
            "split_people(lower(owner_name))",
            "cardinality(split_people(owner_name)) > 1",
        ),
        (
            "shared_email",
            "string_to_array(lower(owner_email), ', ')",
            "strpos(owner_email, ',') > 0",
        ),
    ):
        op.create_index(
            f"page_owners_by_{name}",
            "page_owners",
            [sa.text(expression)],
            postgresql_using="gin",
            postgresql_with={"fastupdate": "off"},
            postgresql_where=sa.text(condition),
        )
