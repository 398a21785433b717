import json

from bot.slack.rendering.sources import describe_search
from tests.fakes.claude import CitedText, DropConnection, Gate, Reply, ToolCall
from tests.support import wait_until

QUESTION = "How do I create a page in AEM?"


def iterate_events(response):
    """Yield (name, data) for each server-sent event as it arrives."""
    lines = filter(None, response.iter_lines())
    for name, data in zip(lines, lines, strict=True):
        yield name.removeprefix("event: "), json.loads(data.removeprefix("data: "))


def open_stream(api, question=QUESTION):
    return api.stream("POST", "/ask", json={"question": question, "stream": True})


def test_answer_has_sources_and_repeated_question_is_cached(claude, start_server):
    api = start_server(**claude.settings)
    claude.enqueue_replies(Reply(CitedText("Open Sites.", result_index=0)))

    first, second = api.ask(QUESTION), api.ask(QUESTION.lower())

    assert first["answer"].startswith("Open Sites.")
    assert first["sources"][0]["title"] == "Create a page"
    assert (first["outcome"], first["mode"], first["weight"]) == ("answered", "hybrid", 0.7)
    assert (first["cached"], first["model_calls"]) == (False, 1)
    assert (second["cached"], second["model_calls"], second["answer"]) == (True, 0, first["answer"])
    assert "cache_key" not in first
    totals = api.get_json("/report")["totals"]
    assert (totals["questions"], totals["cached"]) == (2, 1)


def test_stream_sends_text_before_claude_finishes(claude, start_server):
    api, gate = start_server(**claude.settings), Gate()
    claude.enqueue_replies(
        ToolCall("search_knowledge_base", query="new page"),
        Reply(
            "First open the Sites console, and then ",
            gate,
            CitedText("choose Create.", result_index=0),
        ),
    )

    with open_stream(api) as response:
        event_iterator, received_events = iterate_events(response), []
        for name, data in event_iterator:
            received_events.append((name, data))
            if name == "text":
                gate.release()

    names = [name for name, _ in received_events]
    assert response.headers["content-type"].startswith("text/event-stream")
    assert names.index("status") < names.index("text")
    assert (names[-1], received_events[-1][1]["outcome"]) == ("answer", "answered")
    text = "".join(data["text"] for name, data in received_events if name == "text")
    assert text.strip() == received_events[-1][1]["answer"]


def test_dropped_claude_stream_sends_reset_then_quoted_answer(claude, start_server):
    api = start_server(**claude.settings)
    claude.respond = Reply("First open the Sites console, and then ", DropConnection())

    accept = {"Accept": "text/event-stream"}
    with api.stream("POST", "/ask", json={"question": QUESTION}, headers=accept) as response:
        *earlier_events, (name, answer) = iterate_events(response)

    assert earlier_events[-1] == ("reset", {})
    assert (name, answer["outcome"]) == ("answer", "quoted")


def test_invalid_stream_request_returns_422_instead_of_event(api):
    with open_stream(api, "mode:fast publish") as response:
        response.read()

    assert response.status_code == 422
    assert response.json()["detail"].startswith("question: mode:fast is not valid")


def test_option_in_text_overrides_request_field(api):
    def get_mode_and_weight(question, **fields):
        answer = api.ask(question, **fields)
        return answer["mode"], answer["weight"]

    assert get_mode_and_weight(QUESTION, mode="semantic") == ("semantic", 1)
    assert get_mode_and_weight(QUESTION, mode="semantic", weight=0.5) == ("semantic", 0.5)
    assert get_mode_and_weight(QUESTION, mode="keyword", weight=0.5) == ("sql", 0)
    assert get_mode_and_weight(f"mode:semantic {QUESTION}", weight=0.5) == ("semantic", 0.5)
    assert get_mode_and_weight(f"{QUESTION} weight:20%", weight=0.5) == ("hybrid", 0.2)


def test_question_with_megabytes_of_log_matches_error_guide(api):
    log = "04.01.2027 10:00:00.000 *INFO* [main] com.example.Job all is well\n" * 30_000
    log += "04.01.2027 10:00:01.000 *ERROR* [main] com.example.Agent REPL_001 queue is blocked\n"

    assert "REPL_001" in api.ask(log)["answer"]


def test_slack_http_and_terminal_return_same_sources(claude, slack, start_server, cli):
    # With no cache, each entry point runs its own search.
    api = start_server(redis_url=None, **claude.settings, **slack.http_settings)
    claude.respond = lambda request: Reply(
        *(CitedText("So. ", result_index=index) for index in range(len(request.search_results)))
    )
    slack.set_http_targets(f"{api.url}/slack/events")
    ana, channel = slack.add_user("Ana"), slack.add_channel("aem-help")
    question = "weight:0.4 top:4 why is my page not live after I publish it?"

    http_sources = api.ask(question)["sources"]
    field_sources = api.ask(question.split(maxsplit=2)[2], weight=0.4, top_k=4)["sources"]
    terminal_sources = json.loads(cli(api.app, "ask", question, "--json").stdout)["sources"]
    ana.mention_bot(channel, question)
    footer = describe_search("hybrid")
    wait_until(lambda: any(footer in reply.content for reply in slack.list_bot_messages()))

    assert len(http_sources) > 1
    assert http_sources == field_sources == terminal_sources
    (slack_message,) = slack.list_bot_messages()
    title_offsets = [slack_message.content.rindex(source["title"]) for source in http_sources]
    assert title_offsets == sorted(title_offsets)
    evidence = [request.search_results for request in claude.requests]
    assert evidence == [evidence[0]] * 4
