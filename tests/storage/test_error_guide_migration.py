"""Error guides of version 0.1.0, and curators' changes to them, survive migration 0011."""

import json
from itertools import pairwise

from sqlalchemy import text

from kb.helpdesk.audit_log import Curator
from kb.import_export.tables import import_error_guides
from kb.storage.migrations import migrate_schema
from tests.helpdesk.factories import list_changes

INSERT_GUIDE = text(
    "INSERT INTO error_guides (error_code, title, solution, origin) "
    "VALUES (:code, :title, :solution, :origin)"
)
INSERT_CHANGE = text(
    "INSERT INTO changes (kind, key, summary, before, after, made_by, made_by_name) "
    "VALUES ('error', :code, '', :before, :after, 'U1', 'Dana')"
)


def build_state(**solution_by_title):
    guide = {"symptoms": "", "origin": "slack"}
    return json.dumps(
        {title: guide | {"solution": solution} for title, solution in solution_by_title.items()}
    )


def test_codes_are_converted_and_old_changes_can_be_undone(make_app, voyage):
    app = make_app(**voyage.settings)
    with app.database.transaction() as connection:
        connection.execute(text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
        migrate_schema(connection, "0006")
        for row in [
            ("502 / 503 / 504", "Gateway", "Restart", "import"),
            ("n/a", "Stale", "Wait", "import"),
            ("-", "Stale", "Purge", "import"),
            ("I/O error", "Disk", "Clean", "import"),
            ("404", "Moved", "Redirect", "slack"),
        ]:
            connection.execute(
                INSERT_GUIDE, dict(zip(("code", "title", "solution", "origin"), row, strict=True))
            )
        states = [
            build_state(),
            build_state(Gone="Publish"),
            build_state(Gone="Publish", Filter="Allow"),
            build_state(Moved="Redirect", Filter="Allow"),
            build_state(Moved="Redirect"),
        ]
        for before, after in pairwise(states):
            connection.execute(INSERT_CHANGE, {"code": "404", "before": before, "after": after})
    with app.database.transaction() as connection:
        migrate_schema(connection)

    def find_titles(code):
        return sorted(guide.title for guide in app.error_guides.list_error_guides(code))

    assert [guide.label for guide in app.error_guides.list_error_guides()] == [
        "I/O error: Disk",
        "502 / 503 / 504: Gateway",
        "404: Moved",
        "Stale",
        "Stale (2)",
    ]
    assert (find_titles("503"), find_titles("I/O error")) == (["Gateway"], ["Disk"])
    sheet = b"Code,Title,Fix\n502 / 503 / 504,Gateway,Restart\nn/a,Stale,Wait\n-,Stale (2),Purge"
    assert import_error_guides(app.database, app.error_guides, "a.csv", sheet).unchanged == 3
    expected_titles = [["Filter", "Moved"], ["Filter", "Gone"], ["Gone"], []]
    for change, titles in zip(list_changes(app, 4), expected_titles, strict=True):
        app.curation.undo_change(Curator("U1", "Dana"), change.id)
        assert find_titles("404") == titles
