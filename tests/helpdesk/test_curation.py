"""A curator's change and its audit row commit together or not at all."""

import pytest
from sqlalchemy import exc, text

from kb.core.errors import InvalidInputError
from kb.documents import catalog
from kb.helpdesk.audit_log import Curator
from kb.storage.models.base import Base
from tests.answer.helpers import add_guide
from tests.helpdesk.factories import insert_question, list_changes

DANA = Curator("U9DANA", "Dana")


def dump_tables(app):
    with app.database.connect() as connection:
        return {
            name: sorted(connection.scalars(text(f"SELECT t::text FROM {name} t")))
            for name in Base.metadata.tables
        }


def reject_writes(app, table):
    with app.database.transaction() as connection:
        connection.execute(
            text(f"""
                CREATE FUNCTION reject_write() RETURNS trigger LANGUAGE plpgsql
                    AS 'BEGIN RAISE ''injected failure''; END';
                CREATE TRIGGER reject_write BEFORE INSERT OR UPDATE OR DELETE ON {table}
                    EXECUTE FUNCTION reject_write()
            """)
        )


@pytest.fixture
def app(make_app, voyage):
    app = make_app(**voyage.settings)
    add_guide(app, "Locks", "Unlock a page in its properties.")
    app.curation.save_error_guide(DANA, "404", title="Gone", symptoms="", solution="Publish it.")
    return app


def get_guide_id(app):
    with app.database.connect() as connection:
        return catalog.list_guides(connection).guides[0].id


CHANGES = {
    "owner": lambda app: app.curation.set_owner(DANA, "/content/a", "Ann", "", "Web"),
    "error guide": lambda app: app.curation.save_error_guide(
        DANA, "404", title="Moved", symptoms="", solution="Redirect.", guide_id=1
    ),
    "error guide removal": lambda app: app.curation.remove_error_guide(DANA, 1),
    "guide": lambda app: app.curation.save_guide(
        DANA, "C1/1.0", title="Tags", category="Ops", content="Merge tags in the console."
    ),
    "retirement": lambda app: app.curation.retire_guide(DANA, get_guide_id(app)),
    "verification": lambda app: app.curation.verify_guide(DANA, get_guide_id(app)),
    "upload": lambda app: app.curation.upload_file(DANA, "a.md", b"# A\n\nText.", "Ops"),
}


def assert_rolled_back(app, table, action):
    reject_writes(app, table)
    before = dump_tables(app)
    with pytest.raises(exc.DBAPIError, match="injected failure"):
        action()
    assert dump_tables(app) == before


@pytest.mark.parametrize("kind", CHANGES)
def test_change_is_rolled_back_when_audit_row_fails(app, kind):
    assert_rolled_back(app, "audit_log", lambda: CHANGES[kind](app))


@pytest.mark.parametrize("kind", [kind for kind in CHANGES if kind != "upload"])
def test_undo_is_rolled_back_when_audit_row_fails(app, kind):
    revision = app.database.get_revision()
    CHANGES[kind](app)
    assert app.database.get_revision() != revision  # cached answers depend on it
    [change] = list_changes(app, 1)
    assert_rolled_back(app, "audit_log", lambda: app.curation.undo_change(DANA, change.id))


def test_guide_is_rolled_back_when_closing_its_gap_fails(app):
    question = insert_question(app, "How do I merge tags?")
    guide = {"title": "Tags", "category": "Ops", "content": "Merge them."}
    assert_rolled_back(
        app,
        "closed_questions",
        lambda: app.curation.save_guide(DANA, "a", closed_question_ids=[question.id], **guide),
    )


def test_source_keeps_its_guides_when_its_removal_fails(app):
    assert_rolled_back(app, "sources", lambda: app.ingest.remove_source("wiki"))


def test_oversized_form_field_is_rejected_with_its_name_and_limit(app):
    with pytest.raises(InvalidInputError, match=r"Team has 9,000 bytes\. The limit is 2,692"):
        app.curation.set_owner(DANA, "/content/a", "", "", "語" * 3000)
    with pytest.raises(InvalidInputError, match=r"Page Path has 2,979 bytes\. The limit is 1,000"):
        app.curation.set_owner(DANA, "/content/" + "語" * 990, "Ann", "", "")
    with pytest.raises(InvalidInputError, match=r"Title has 3,003 bytes\. The limit is 1,000"):
        app.curation.save_error_guide(DANA, "404", title="語" * 1000, symptoms="", solution="Fix.")
