FREEZE_GUIDE = b"# Release freeze\n\nNothing is published during the quokka freeze."


def search_titles(api, query):
    return [hit["title"] for hit in api.retrieve(query, mode="sql")["results"]]


def test_upload_is_queued_then_searchable_readable_and_deletable(start_server, voyage):
    api = start_server(sample=False)
    original_url = (
        f"{voyage.settings['voyage_base_url']}/freeze"  # a server that would notice a call
    )

    accepted = api.upload(
        "freeze.md", FREEZE_GUIDE, category="Ops", tags=["a, b", "c"], url=original_url
    )

    assert api.get_json(f"/jobs/{accepted.json()['job_id']}")["status"] == "queued"
    worker = api.app.create_worker()
    worker.start()
    job = api.wait_for_job(accepted)
    worker.stop()
    assert (job["status"], job["error"], api.get_json("/jobs")) == ("done", None, [job])
    url = f"/documents/{job['guide_ids'][0]}"
    document = api.get_json(url)
    assert (document["category"], document["tags"]) == ("Ops", ["a", "b", "c"])
    assert (document["url"], voyage.requests, voyage.rejection_reasons) == (original_url, [], [])
    assert "quokka" in document["content"]
    assert search_titles(api, "quokka") == ["Release freeze"]

    assert api.delete(url).status_code == 204
    assert api.get(url).status_code == api.delete(url).status_code == 404
    assert search_titles(api, "quokka") == []


def test_upload_replaces_document_only_with_document_id(start_server):
    api = start_server(sample=False, worker=True)
    (first,) = api.wait_for_job(api.upload("a.md", FREEZE_GUIDE))["guide_ids"]

    api.wait_for_job(api.upload("a.md", b"# Another\n\nA second quokka.", document_id=""))
    assert sorted(search_titles(api, "quokka")) == ["Another", "Release freeze"]

    job = api.wait_for_job(api.upload("b.md", b"# Thawed\n\nThe wombat rule.", document_id=first))
    assert job["guide_ids"] == [first]
    assert (search_titles(api, "quokka"), search_titles(api, "wombat")) == (["Another"], ["Thawed"])


def test_upload_labels_override_front_matter_and_are_listed(start_server):
    api = start_server(sample=False, worker=True)
    data = b"---\nedition: cloud\n---\n# Quokka\n\nIt smiles."

    api.wait_for_job(api.upload("a.md", data, authority="vendor", edition="6.5"))
    api.wait_for_job(api.upload("b.md", data, authority="", edition=""))

    guides = api.get_json("/documents")["guides"]
    for rows in (guides, api.get_json("/sources")):
        labels = {(row["authority"], row["edition"]) for row in rows}
        assert labels == {("vendor", "6.5"), ("team", "cloud")}
    assert {(guide["modified_at"], guide["is_date_known"]) for guide in guides} == {(None, False)}


def test_job_of_corrupt_upload_fails_with_cause(start_server):
    api = start_server(sample=False, worker=True)

    job = api.wait_for_job(api.upload("broken.docx", b"not a Word file"))

    assert job["status"] == "failed"
    assert "corrupt" in job["error"]


def test_invalid_upload_returns_422_and_creates_no_job(start_server):
    api = start_server(sample=False)
    responses_by_field = [
        ("file", api.upload("tool.exe", b"MZ")),
        ("file", api.upload("empty.md", b"")),
        ("file", api.post("/documents", data={"file": "/srv/guides/a.md"})),
        ("url", api.upload("a.md", FREEZE_GUIDE, url="javascript:alert(1)")),
        ("edition", api.upload("a.md", FREEZE_GUIDE, edition="7")),
        ("authority", api.upload("a.md", FREEZE_GUIDE, authority="adobe")),
        ("title", api.upload("a.md", FREEZE_GUIDE, title="x" * 501)),
        ("document_id", api.upload("a.md", FREEZE_GUIDE, document_id="first")),
        ("documentid", api.upload("a.md", FREEZE_GUIDE, documentid=1)),
    ]

    for field, response in responses_by_field:
        assert (response.status_code, response.json()["detail"].split(":")[0]) == (422, field)
    assert api.upload("a.md", FREEZE_GUIDE, document_id=7).status_code == 404
    two_files = [("file", (name, FREEZE_GUIDE)) for name in ("a.md", "b.md")]
    assert "Too many files" in api.post("/documents", files=two_files).json()["detail"]
    assert api.get_json("/jobs") == []


def test_paginated_listing_equals_full_listing(api):
    full_listing = api.get_json("/documents", limit=500)
    offsets = range(0, full_listing["total"], 7)

    pages = [api.get_json("/documents", limit=7, offset=offset)["guides"] for offset in offsets]

    assert len(pages) > 1
    assert [guide for page in pages for guide in page] == full_listing["guides"]
    assert api.get_json("/documents", text="CREATE A PAGE")["total"] == 1
    assert api.get_json("/documents", text="%")["total"] == 0
    assert {guide["category"] for guide in full_listing["guides"]} == set(
        api.get_json("/categories")
    )
    assert [source["guides"] for source in api.get_json("/sources")] == [full_listing["total"]]


def test_owner_and_error_routes_return_matches(api):
    url = "https://author.example.com/editor.html/content/site/en/home.html"

    owner, errors = api.get_json("/owners", path=url), api.get_json("/errors", code="REPL_001")

    assert (owner["page_path"], owner["team"]) == ("/content/site/en/home", "Marketing")
    assert (errors["found"], errors["guides"][0]["error_code"]) == (True, "REPL_001")
    assert not api.get_json("/owners", path="/content/elsewhere")["found"]
    assert api.get("/owners", params={"path": " "}).json()["detail"].startswith("path:")
