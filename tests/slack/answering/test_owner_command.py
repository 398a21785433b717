"""`/aem owner` with the name of a page."""

from kb.import_export.tables import import_owners

OWNERS = b"""Page name,Path,Owner
Offers,/content/shop/gb/en/offers,Olly
Ofertas,/content/shop/es/es/offers,Oscar
Who we are,/content/shop/gb/en/company,Cam
Investors,/content/ir,TBD
"""


def test_name_of_known_pages_gets_lookup_and_other_text_gets_answer(make_harness):
    harness = make_harness(sample=False, with_claude=False)
    import_owners(harness.app.database, harness.app.settings, "owners.csv", OWNERS)
    for name, expected_text in {
        "offers page on the Spanish site": "/content/shop/es/es/offers is owned by Oscar",
        "Who we are": "owned by Cam",
        "offers": 'Several pages match "offers"',
        "investors": "No owner is recorded for /content/ir",
    }.items():
        reply = harness.run_command(f"owner {name}")
        assert expected_text in reply.content
        assert "Ask a person" not in reply.buttons, name
    assert "Cam" not in harness.run_command("owner left the company").content
