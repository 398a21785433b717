"""Lookups in sheets that have wildcards, several codes or none, editions and other columns."""

from kb.import_export.tables import import_error_guides, import_owners

OWNERS = b"""Path,Owner,Backup,Notes
/content/acme/*/*/careers,Priya Nair,Tom Weber,*Ask* <!channel> first
"""
RUNBOOKS = b"""Code,Title,Symptoms,Solution,Applies To,Runbook
502 / 503,Gateway errors,The site is down,Restart the publisher,6.5,https://wiki.test/rb5
503,Gateway errors,The site is down,Open a support ticket,Cloud Service,
,Stale hero text,The hero text is stale,Flush /content/*/en/* now,,
"""


def test_lookups_show_other_columns_as_text_and_obey_the_edition(make_harness):
    harness = make_harness(sample=False, with_claude=False)
    app = harness.app
    import_owners(app.database, app.settings, "owners.csv", OWNERS)
    import_error_guides(app.database, app.error_guides, "runbooks.csv", RUNBOOKS)

    owner = harness.run_command("owner /content/acme/de/de/careers")
    assert {block["text"]["type"] for block in owner.blocks} == {"plain_text"}
    assert "Backup: Tom Weber" in owner.content
    assert "*Ask* <!channel> first" in owner.content
    assert not owner.mentions

    assert harness.run_command("owner careers page").blocks[0]["text"]["type"] == "plain_text"
    assert "Ask a person" in harness.run_command("owner left the company").buttons

    both_editions = harness.run_command("error 503")
    assert "502 / 503: Gateway errors (AEM 6.5)" in both_editions.content
    assert "Open a support ticket" in both_editions.content
    assert both_editions.links == {"https://wiki.test/rb5"}
    cloud_only = harness.run_command("error 503 edition:cloud").content
    assert ("support ticket" in cloud_only, "Restart" in cloud_only) == (True, False)

    results = harness.run_command("search mode:sql stale hero text").content
    assert "*1. Stale hero text*\n>The hero text is stale\nteam runbook" in results
