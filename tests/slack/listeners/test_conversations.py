"""Threads, follow-ups, direct messages and automatic replies."""

from tests.slack.helpers import QUESTION
from tests.support import wait_until


def test_mention_in_a_thread_includes_earlier_messages_and_is_not_cached(make_harness):
    harness = make_harness()
    harness.slack.page_size = 2
    ben = harness.slack.add_user("Ben")
    report = ben.post_message(harness.channel, "The replication queue is blocked with REPL_001")
    for remark in ("Since nine", "On both publishers", "Still stuck"):
        ben.post_message(harness.channel, remark, thread=report)

    for _ in range(2):
        harness.ask("what should we do about this?", thread=report)

    first, second = harness.claude.requests
    assert all(phrase in first.text for phrase in ("queue is blocked", "Since nine", "Still stuck"))
    assert any("REPL_001" in result["title"] for result in first.search_results)
    assert "mode: hybrid" not in second.text  # the first answer, without its footer


def test_follow_up_needs_no_mention_until_another_user_replies(make_harness):
    harness = make_harness()
    question, _ = harness.ask(QUESTION)

    harness.ana.post_message(harness.channel, "and how do I publish it?", thread=question)
    harness.wait_for_empty_queue()
    assert len(harness.ana.list_visible_messages(harness.channel, question)) == 2
    assert QUESTION in harness.claude.requests[1].text

    ben = harness.slack.add_user("Ben")
    harness.ana.post_message(harness.channel, "Thanks, that worked! :tada:", thread=question)
    harness.ana.post_message(harness.channel, f"<@{ben.id}> can you approve it?", thread=question)
    ben.post_message(harness.channel, "Which page?", thread=question)
    harness.ana.post_message(harness.channel, "The home page, can you?", thread=question)
    harness.wait_for_empty_queue()
    # The messages between users are neither answered nor stored.
    assert len(harness.slack.list_bot_messages()) == len(harness.list_question_rows()) == 2


def test_follow_up_is_ignored_in_a_thread_that_did_not_start_with_a_question(make_harness):
    harness = make_harness()
    remark = harness.ana.post_message(harness.channel, "Pages are slow today. Why?")
    harness.ask("any idea?", thread=remark)
    harness.ana.post_message(harness.channel, "and now?", thread=remark)
    assert len(harness.list_question_rows()) == 1


def test_direct_message_has_suggested_prompts_and_accepts_follow_ups(make_harness):
    harness = make_harness()
    harness.ana.open_home("messages")
    assert wait_until(
        lambda: harness.slack.workspace.suggested_prompts.get(harness.ana.dm_channel.id)
    )

    question = harness.ana.send_dm(QUESTION)
    harness.wait_for_empty_queue()
    harness.ana.send_dm("and a folder?", thread=question)
    harness.wait_for_empty_queue()

    assert len(harness.ana.list_visible_messages(harness.ana.dm_channel, question)) == 2
    assert QUESTION in harness.claude.requests[1].text


def test_auto_channel_gets_a_reply_only_to_an_answerable_question(make_harness, slack):
    auto_channel = slack.add_channel("aem-questions")
    harness = make_harness(auto_channels=auto_channel.id)

    answerable = harness.ana.post_message(auto_channel, QUESTION)
    harness.wait_for_empty_queue()
    harness.claude.respond = "[NO_ANSWER] Nothing on that."
    harness.ana.post_message(auto_channel, "How do I publish a hologram?")
    harness.ana.post_message(auto_channel, "Good morning everyone")
    harness.ana.post_message(harness.channel, QUESTION)
    slack.add_user("Gil", is_guest=True).post_message(auto_channel, QUESTION)
    harness.wait_for_empty_queue()

    assert [message.thread_ts for message in slack.list_bot_messages()] == [answerable.ts]
    assert [row.outcome for row in harness.list_question_rows()] == ["answered", "no_answer"]
    assert not slack.list_calls("agents.sessions.setStatus")


def test_rich_text_runs_in_a_thread_are_joined(make_harness):
    harness = make_harness()
    runs = [
        {"type": "text", "text": "Remove the "},
        {"type": "text", "text": "<sly>", "style": {"code": True}},
        {"type": "text", "text": " tag."},
    ]
    blocks = [{"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": runs}]}]
    advice = harness.slack.add_user("Linter", is_bot=True).post_message(
        harness.channel, "Advice", blocks=blocks
    )
    harness.ana.mention_bot(harness.channel, "how do I do that?", thread=advice)
    harness.wait_for_empty_queue()
    assert "Remove the <sly> tag." in harness.claude.requests[0].text
