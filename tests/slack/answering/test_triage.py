"""Messages that do not address the bot, through Slack."""

from kb.answer.triage import CHANNEL_PROMPT


def test_auto_channel_answers_problem_report_and_discards_small_talk(make_harness, slack):
    channel = slack.add_channel("aem-questions")
    harness = make_harness(auto_channels=channel.id)
    harness.ana.post_message(channel, "Anyone up for lunch at 12?")
    harness.ana.post_message(channel, "Who is up for lunch?")
    harness.ana.post_message(channel, "おはようございます")
    harness.wait_for_empty_queue()
    assert harness.claude.call_count == 0

    harness.claude.enqueue_replies("IGNORE")
    harness.ana.post_message(channel, "Ich bin morgen im Homeoffice")
    harness.wait_for_empty_queue()
    assert not harness.list_question_rows()

    harness.claude.enqueue_replies("ANSWER")
    report = harness.ana.post_message(channel, "my page is not showing on the live site")
    harness.wait_for_empty_queue()
    harness.ana.post_message(channel, "Danke!", thread=report)
    harness.wait_for_empty_queue()
    assert [message.thread_ts for message in slack.list_bot_messages()] == [report.ts]
    is_classification = [request.system == CHANNEL_PROMPT for request in harness.claude.requests]
    assert is_classification == [True, True, False]
    assert len(harness.list_question_rows()) == 1
