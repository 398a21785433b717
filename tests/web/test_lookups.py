"""The lookups' parameters for names and editions."""


def test_owner_route_accepts_page_name(api):
    owner = api.get_json("/owners", path="the pricing page")
    assert (owner["found"], owner["page_path"]) == (True, "/content/site/en/products/pricing")
    assert (owner["extra_columns"], owner["candidates"]) == ([], [])


def test_error_route_rejects_unknown_edition(api):
    assert api.get_json("/errors", code="REPL_001", edition="6.5")["found"]
    response = api.get("/errors", params={"code": "404", "edition": "blue"})
    assert response.json()["detail"].startswith("edition:")
