"""The forms that edit a page's owner."""

from kb.import_export.tables import import_owners
from tests.helpdesk.factories import list_changes
from tests.slack.helpdesk.helpers import HOME_PATH


def test_owner_edited_by_url_survives_import_and_can_be_undone(make_helpdesk):
    helpdesk = make_helpdesk()
    url = f"https://author.example.com/editor.html{HOME_PATH}.html"
    helpdesk.set_owner(url, owner_name="Ben Roe", owner_email="not an address")
    assert "not an email" in helpdesk.cleo.modal.errors["owner_email"]
    helpdesk.cleo.submit_modal(owner_email="Ben <ben@example.com>")
    import_owners(
        helpdesk.app.database,
        helpdesk.app.settings,
        "owners.csv",
        f"path,owner\n{HOME_PATH},Someone Else\n".encode(),
    )
    owner = helpdesk.app.owners.find_owner(HOME_PATH)
    assert (owner.owner_name, owner.owner_email, owner.team) == (
        "Ben Roe",
        "ben@example.com",
        "Marketing",
    )
    assert list_changes(helpdesk.app, 1)[0].actor_name == "Cleo Curator"

    home = helpdesk.load_home(helpdesk.cleo)
    helpdesk.open_modal(helpdesk.cleo, home, "Undo")
    assert helpdesk.app.owners.find_owner(HOME_PATH).owner_name == "Maya Okafor"
    assert "already undone" in helpdesk.open_modal(helpdesk.cleo, home, "Undo").content


def test_form_is_rejected_after_concurrent_edit_by_another_curator(make_helpdesk, slack):
    helpdesk = make_helpdesk()
    nina = slack.add_user("Nina", is_admin=True)
    helpdesk.open_modal(nina, helpdesk.load_home(nina), "Edit an owner")
    nina.submit_modal(page=HOME_PATH)
    helpdesk.set_owner(owner_name="Ben")

    nina.submit_modal(team="Brand")

    assert "Cleo Curator changed this while you were editing" in nina.modal.content
    assert helpdesk.app.owners.find_owner(HOME_PATH).owner_name == "Ben"
    nina.close_modal()
    assert nina.modal.values["team"] == "Brand"
    helpdesk.open_modal(nina, helpdesk.load_home(nina), "Edit an owner")
    nina.submit_modal(page=HOME_PATH)
    nina.submit_modal(team="Brand")
    owner = helpdesk.app.owners.find_owner(HOME_PATH)
    assert (owner.owner_name, owner.team) == ("Ben", "Brand")


def test_extra_columns_of_pattern_survive_edit_removal_and_undo(make_helpdesk):
    helpdesk = make_helpdesk()
    app, pattern = helpdesk.app, "/content/shop/*/jobs"
    sheet = f"Path,Owner,Backup\n{pattern},Ann,Bo"
    import_owners(app.database, app.settings, "owners.csv", sheet.encode())
    helpdesk.set_owner("/content/shop/{locale}/jobs/*", owner_name="Cy")
    edited_owner = app.owners.find_owner("/content/shop/de/jobs")
    assert (edited_owner.owner_name, edited_owner.matched_path) == ("Cy", pattern)
    assert edited_owner.extra_columns == [{"heading": "Backup", "value": "Bo"}]

    helpdesk.set_owner(pattern, owner_name="")
    assert not app.owners.find_owner("/content/shop/de/jobs").found
    helpdesk.undo_change("Removed the owner")
    assert app.owners.find_owner("/content/shop/de/jobs") == edited_owner
