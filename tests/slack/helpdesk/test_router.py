"""Authorization of curators, and the handling of a failed submission."""

import pytest

from tests.fakes.server import HttpError
from tests.helpdesk.factories import list_changes

CURATOR_BUTTONS = [
    "Write a guide",
    "Upload files",
    "Edit or retire a guide",
    "Edit an owner",
    "Edit error guides",
]


@pytest.mark.parametrize("identifier", ["id", "email"])
def test_configured_curators_replace_admins(make_helpdesk, slack, identifier):
    nina = slack.add_user("Nina", email="Nina@example.com")
    helpdesk = make_helpdesk(
        sample=False, curators=[nina.id if identifier == "id" else "nina@example.com"]
    )
    assert helpdesk.load_home(nina).buttons == CURATOR_BUTTONS
    assert helpdesk.load_home(helpdesk.cleo).buttons == []


def test_curator_is_authorized_again_at_every_step(make_helpdesk):
    helpdesk = make_helpdesk()
    cleo = helpdesk.cleo
    helpdesk.set_owner(owner_name="Ben")
    home = helpdesk.load_home(cleo)
    helpdesk.open_modal(cleo, home, "Write a guide")
    cleo.is_admin = False
    cleo.submit_modal(title="Mine", content="Mine")
    assert "Only curators" in cleo.modal.content
    for label in [*CURATOR_BUTTONS, "Undo"]:
        assert "Only curators" in helpdesk.open_modal(cleo, home, label).content
    cleo.run_shortcut(helpdesk.ana.post_message(helpdesk.channel, "Hello"), "save_as_guide")
    assert "Only curators" in helpdesk.wait_for_modal(cleo).content
    assert [change.undone_by_name for change in list_changes(helpdesk.app, 9)] == [None]


def test_failed_save_keeps_form_values(make_helpdesk, voyage):
    helpdesk = make_helpdesk(sample=False, **voyage.settings)
    cleo = helpdesk.cleo
    helpdesk.open_modal_from_home("Write a guide")
    voyage.fault = HttpError(401)
    cleo.submit_modal(title="Dials", content="Turn the dial.")
    assert "Voyage" in cleo.modal.content
    assert list_changes(helpdesk.app, 1) == []
    cleo.close_modal()
    assert cleo.modal.values["content"] == "Turn the dial."
