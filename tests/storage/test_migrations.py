import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import text

from kb.core import resources
from kb.ingest.upgrade_status import is_upgrade_due

ADD_OWNER = text("INSERT INTO page_owners (page_path, team) VALUES ('/content/a', 'Web')")


def test_migrated_schema_matches_models(app):
    with app.database.transaction() as connection:
        config = Config(
            resources.MIGRATIONS_DIRECTORY.parent / "alembic.ini",
            attributes={"connection": connection},
        )
        command.check(config)  # raises with each difference


@pytest.mark.parametrize(
    "change",
    ["UPDATE page_owners SET team = 'Brand'", "DELETE FROM page_owners", "TRUNCATE page_owners"],
)
def test_content_change_replaces_revision_on_commit(app, change):
    with app.database.transaction() as connection:
        connection.execute(ADD_OWNER)
    revision = app.database.get_revision()
    with app.database.transaction() as connection:
        connection.execute(text(change))
        assert app.database.get_revision() == revision
    assert app.database.get_revision() != revision


def test_statement_that_changes_no_row_keeps_revision(app):
    revision = app.database.get_revision()
    with app.database.transaction() as connection:
        connection.execute(text("DELETE FROM page_owners"))
    assert app.database.get_revision() == revision


def test_new_database_needs_no_background_upgrade(app):
    with app.database.connect() as connection:
        assert not is_upgrade_due(connection)


def test_repeated_migration_keeps_data(app, cli):
    with app.database.transaction() as connection:
        connection.execute(ADD_OWNER)
    assert cli(app, "migrate").exit_code == 0
    with app.database.connect() as connection:
        assert connection.scalar(text("SELECT team FROM page_owners")) == "Web"
