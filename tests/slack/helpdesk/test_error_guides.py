"""The forms that edit error guides."""


def test_error_guides_can_be_added_renamed_and_removed(make_helpdesk):
    helpdesk = make_helpdesk(sample=False)
    cleo = helpdesk.cleo

    def list_titles():
        return [
            guide.title
            for guide in helpdesk.app.error_guides.find_error_guides("ZEP_042", semantic=False)
        ]

    def open_guide_list():
        helpdesk.open_modal_from_home("Edit error guides")
        cleo.submit_modal(code="ZEP_042")
        return cleo.modal

    open_guide_list()
    cleo.submit_modal(title="Clock stuck", solution="Wind it.")
    helpdesk.open_modal(cleo, open_guide_list(), "Add a cause")
    cleo.submit_modal(title="Clock stuck", solution="Something else.")
    assert "already has a guide" in cleo.modal.content
    assert helpdesk.open_modal(cleo, open_guide_list(), "Edit").values["solution"] == "Wind it."
    cleo.submit_modal(title="Clock stopped")
    assert list_titles() == ["Clock stopped"]
    helpdesk.open_modal(cleo, open_guide_list(), "Edit")
    cleo.submit_modal(remove=["yes"])
    assert list_titles() == []
    helpdesk.undo_change("Removed")
    helpdesk.undo_change("Saved the error guide ZEP_042 “Clock stopped”")
    assert list_titles() == ["Clock stuck"]


def test_form_edits_codes_and_edition_and_shows_sheet_columns(make_helpdesk):
    helpdesk = make_helpdesk(sample=False)
    cleo, service = helpdesk.cleo, helpdesk.app.error_guides
    imported_guide = {"title": "Gateway errors", "solution": "Wait.", "applies_to": "Edge"}
    extra_columns = [{"heading": "Escalate to", "value": "<!channel>"}]
    service.save_error_guides(
        [imported_guide | {"reference": "RB-5", "extra_columns": extra_columns}]
    )

    def search_guides(search_text):
        helpdesk.open_modal_from_home("Edit error guides")
        cleo.submit_modal(code=search_text)
        return cleo.modal

    assert "Escalate to: <!channel>" in helpdesk.open_modal(cleo, search_guides(""), "Edit").content
    cleo.submit_modal(error_code="502, 503")
    assert search_guides("Old content").values["title"] == "Old content"
    cleo.submit_modal(solution="Purge it.", edition="Clod")
    assert "Write 6.5 or Cloud Service" in str(cleo.modal.errors)
    cleo.submit_modal(solution="Purge it.", edition="cloud")

    assert [guide.label for guide in service.list_error_guides()] == [
        "502, 503: Gateway errors (RB-5, Edge)",
        "Old content (AEM as a Cloud Service)",
    ]
    assert service.find_error_guides("503")[0].extra_columns == extra_columns
