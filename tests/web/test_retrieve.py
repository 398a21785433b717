import io
import json

import pytest

QUERY = "publish a page"


def test_results_equal_terminal_search_without_model_call(claude, start_server, cli):
    api = start_server(**claude.settings)

    response_body = api.retrieve(QUERY, weight=0.4, fusion="rrf", top_k=3, include_context=True)

    raw_query = f"weight:0.4 fusion:rrf top:3 {QUERY}"
    assert (
        response_body["results"]
        == json.loads(cli(api.app, "search", raw_query, "--json").stdout)["results"]
    )
    assert (len(response_body["results"]), response_body["mode"], response_body["weight"]) == (
        3,
        "hybrid",
        0.4,
    )
    assert not claude.requests


def test_mode_and_weight_determine_score_parts(api):
    def get_score_parts(**fields):
        return api.retrieve(QUERY, **fields)["results"][0]["score_parts"]

    assert get_score_parts(mode="keyword") == get_score_parts(mode="sql") == [1, 0]
    assert get_score_parts(mode="semantic")[0] == 0 < get_score_parts(mode="semantic")[1]
    assert get_score_parts(weight=0.2)[0] > get_score_parts(weight=0.8)[0] > 0


def test_filters_and_floor_narrow_results(api):
    def get_guide_ids(**fields):
        return {hit["guide_id"] for hit in api.retrieve(QUERY, top_k=20, **fields)["results"]}

    workflow_ids = {
        guide["id"] for guide in api.get_json("/documents", category="Workflows")["guides"]
    }
    last_id = max(get_guide_ids(category="workflows"))

    assert get_guide_ids(category="workflows") <= workflow_ids
    assert get_guide_ids(document_ids=[last_id]) == {last_id}
    assert get_guide_ids(document_ids=[]) == get_guide_ids(document_ids=[2**53 - 1]) == set()
    assert get_guide_ids(mode="semantic", floor=0.75) < get_guide_ids(mode="semantic", floor=0)


def test_context_window_expands_text_around_match(api):
    def get_top_hit(**fields):
        return api.retrieve("If you see Request Publication", mode="sql", **fields)["results"][0]

    plain_hit, expanded_hit = get_top_hit(), get_top_hit(include_context=True, context_window=2)

    assert len(expanded_hit["text"]) > len(plain_hit["text"])
    assert expanded_hit["text"][slice(*expanded_hit["match"])] == plain_hit["text"]
    assert get_top_hit(context_window=2) == expanded_hit
    assert get_top_hit(include_context=False, context_window=2) == plain_hit


def test_highlight_returns_inflected_matched_words(api):
    hit = api.retrieve("publishing", mode="sql", highlight=True)["results"][0]

    assert {"Publish", "publish"} <= set(hit["matched_words"])
    assert all("publish" in word.lower() for word in hit["matched_words"])


def test_invalid_field_returns_422_with_field_name(api):
    invalid_fields = [
        ("query", ""),
        ("query", "  "),
        ("query", "top:3"),
        ("query", "weight:7 publish"),
        ("query", "half an emoji \ud83d"),
        ("query", 5),
        ("mode", "fast"),
        ("weight", 1.5),
        ("weight", float("nan")),
        ("top_k", 0),
        ("topk", 3),
        ("category", "Cooking"),
        ("category", "a\0b"),
        ("document_ids", [2**70]),
        ("context_window", 99),
    ]
    for field, value in invalid_fields:
        response = post_raw_body(api, json.dumps({"query": QUERY, field: value}))
        assert response.status_code == 422, (field, value)
        assert response.json()["detail"].startswith((f"{field}:", f"{field}.0:"))

    assert post_raw_body(api, '{"query": ').json()["detail"].startswith("body: Not valid JSON")
    assert "Content-Type" in api.post("/retrieve", data={"query": QUERY}).json()["detail"]
    assert post_raw_body(api, '{"query": "a", "\\ud83d": 1}').status_code == 422
    assert post_raw_body(api, "[" * 40_000).status_code == 400  # nested too deeply
    assert post_raw_body(api, "[" * 100_000).status_code == 413  # too many values


@pytest.mark.parametrize(("path", "field"), [("/retrieve", "query"), ("/ask", "question")])
def test_unusual_text_returns_200(api, path, field):
    for text in ("publish\0page", "'; -- % _ \\", "🙂", "publish " * 5000):
        assert post_raw_body(api, json.dumps({field: text}), path).status_code == 200, text[:20]


def post_raw_body(api, body, path="/retrieve"):
    return api.post(path, content=body, headers={"Content-Type": "application/json"})


def test_pasted_log_is_searched_by_its_error(api, cli, monkeypatch):
    info_line = (
        "06.01.2027 10:10:57.123 *INFO* [main] com.day.cq.dam.Upload Asset rendition saved\n"
    )
    error_line = (
        "06.01.2027 10:10:58.000 *ERROR* [main] com.day.cq.Agent Replication queue is blocked\n"
    )
    log = info_line * 50 + error_line + info_line * 500

    response_body = api.retrieve(log)

    assert "replication" in response_body["results"][0]["title"].lower()
    assert response_body["notes"] == []
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(log.encode())))
    terminal_output = json.loads(cli(api.app, "search", "-", "--json").stdout)
    assert terminal_output["results"][0]["title"] == response_body["results"][0]["title"]


def test_edition_field_and_option_exclude_the_other_edition(api):
    def get_editions(query, **fields):
        return {hit["edition"] for hit in api.retrieve(query, top_k=10, **fields)["results"]}

    query = "the queue is blocked"
    assert get_editions(query) >= {"6.5", "cloud"}
    assert get_editions(query, edition="cloud") - {None} == {"cloud"}
    assert get_editions(f"{query} edition:6.5", edition="cloud") - {None} == {"6.5"}
