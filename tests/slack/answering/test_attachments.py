"""Files and forwarded messages that accompany a question."""

import base64

from sqlalchemy import text

from bot.slack.answering.attachments import QuestionAttachments
from tests.fakes.claude import Gate
from tests.fakes.slack.workspace import CANVAS_MIMETYPE
from tests.slack.helpers import LOG, QUESTION, create_png
from tests.support import wait_until


def test_stored_json_loads_and_is_written_with_the_same_keys():
    stored_json = {
        "forwarded": ["Publishing fails"],
        "files": [{"id": "F1"}],
        "secrets": ["password"],
        "said_shared": True,
        "has_bot_id": False,
    }
    attachments = QuestionAttachments.model_validate(stored_json)
    assert (attachments.secret_kinds, attachments.event_is_ext_shared) == (["password"], True)
    assert attachments.model_dump() == stored_json
    assert QuestionAttachments(event_is_ext_shared=True).model_dump()["said_shared"] is True


def test_logs_snippets_and_documents_are_read_but_not_indexed(make_harness):
    harness = make_harness()
    revision = harness.app.database.get_revision()
    files = [
        harness.slack.add_file("error.log.2027-01-04", LOG),
        harness.slack.add_file(
            "dispatcher.any", '/filter { /0001 { /type "deny" } }'.encode("utf-16")
        ),
        harness.slack.add_file("notes.html", b"<h1>Launch plan</h1><p>Go live on Friday</p>"),
    ]
    for _ in range(2):
        _, reply = harness.ask("", files=files)

    prompt = harness.claude.requests[1].text  # a second request, since it was not cached
    assert all(
        phrase in prompt for phrase in ("queue is full", '/type "deny"', "Go live on Friday")
    )
    assert "could not read" not in reply.content
    assert harness.app.database.get_revision() == revision


def test_file_earlier_in_the_thread_is_read(make_harness):
    harness = make_harness()
    report = harness.ana.post_message(
        harness.channel, "Look", files=[harness.slack.add_file("error.log", LOG)]
    )
    harness.ask("what is this?", thread=report)
    assert "queue is full" in harness.claude.requests[0].text


def test_forwarded_message_without_text_is_answered(make_harness):
    harness = make_harness()
    harness.ana.send_dm(
        "", attachments=[{"is_share": True, "text": "Publishing gives a 403 &amp; stops"}]
    )
    harness.wait_for_empty_queue()
    assert "Publishing gives a 403" in harness.claude.requests[0].text


def test_screenshot_is_sent_with_the_media_type_of_its_content(make_harness):
    harness = make_harness(send_images=True)
    harness.ask("", files=[harness.slack.add_file("screenshot.jpg", create_png())])
    (image,) = [block for block in harness.claude.requests[0].blocks if block["type"] == "image"]
    assert image["source"]["media_type"] == "image/png"
    assert base64.b64decode(image["source"]["data"]) == create_png()


def test_reply_names_each_unreadable_file(make_harness):
    harness = make_harness(send_images=False)
    external_file = harness.slack.add_file("plan.txt", b"x")
    external_file.url = harness.claude.settings["anthropic_base_url"]  # must not receive the token
    files = [
        harness.slack.add_file("screen.png", create_png()),
        harness.slack.add_file("heap.bin", bytes(range(9)) * 500),
        harness.slack.add_file("huge.log", b"x" * (10 * 2**20 + 1)),
        harness.slack.add_file("broken.docx", b"not a document"),
        external_file,
        harness.slack.add_file("sixth.log", LOG),
    ]
    _, reply = harness.ask("How do I create a page?", files=files)
    _, image_only_reply = harness.ask("", files=files[:1])

    assert all(file.name in reply.content for file in files)
    assert "kept outside Slack" in reply.content
    assert "screen.png" in image_only_reply.content
    assert harness.claude.call_count == 1


def test_secrets_are_masked_before_storage_and_the_user_is_notified(make_harness):
    harness = make_harness()
    log = harness.slack.add_file(
        "request.log", b"Cookie: login-token=9f8e7d6c5b4a39281706f5e4d3c2b1a0"
    )
    forwarded = [{"text": "password=Tr0ub4dor&amp;3x"}]

    harness.ask("curl -u admin:S3cr3tPw99 gives 403", files=[log], attachments=forwarded)

    (warning,) = wait_until(
        lambda: [
            message
            for message in harness.ana.list_visible_messages(harness.channel)
            if message.ephemeral_user_id
        ]
    )
    assert "password" in warning.content
    assert "cookie" in warning.content or "token" in warning.content
    with harness.app.database.connect() as connection:
        recorded_text = connection.scalar(text("SELECT questions::text FROM questions"))
    recorded_text += harness.claude.requests[0].text + str(
        [call.args for call in harness.slack.calls]
    )
    assert not any(secret in recorded_text for secret in ("S3cr3tPw99", "9f8e7d6c", "Tr0ub4dor"))


def test_slack_connect_files_and_canvases_are_parsed(make_harness, slack):
    channel = slack.add_channel("agency", is_shared=True)
    harness = make_harness(sample=False, external_channels=channel.id, send_images=True)
    shared_files = [
        slack.add_file("screen.png", create_png()),
        slack.add_file("notes.html", b"<p>Go live on Friday</p>"),
        slack.add_file("Launch_plan", b"<div><p>Freeze on Monday</p></div>", CANVAS_MIMETYPE),
    ]
    question = harness.ana.mention_bot(channel, QUESTION, files=shared_files)
    harness.wait_for_empty_queue()

    request = harness.claude.requests[0]
    assert "image" in [block["type"] for block in request.blocks]
    assert "Go live on Friday" in request.text
    assert "Freeze on Monday" in request.text
    assert "could not read" not in harness.ana.list_visible_messages(channel, question)[0].content


def test_thread_file_over_the_total_limit_is_named_and_the_question_is_answered(make_harness):
    harness = make_harness(sample=False, slack_limits={"max_attachment_text_bytes": 10 * len(LOG)})
    older, newer = (harness.slack.add_file(name, LOG) for name in ("older.log", "newer.log"))
    older.data = newer.data = LOG * 7
    first_message = harness.ana.post_message(harness.channel, "Look", files=[older])
    harness.ana.post_message(harness.channel, "And this", files=[newer], thread=first_message)

    _, reply = harness.ask(QUESTION, thread=first_message)

    assert "could not read older.log" in reply.content
    assert "queue is full" in harness.claude.requests[0].text
    assert len(harness.slack.list_calls("download")) == 1


def test_nul_or_secret_in_a_file_name_is_not_stored(make_harness):
    harness, secret = make_harness(sample=False), "ghp_" + "a1B2c3" * 6
    attached_files = [
        harness.slack.add_file("err\0or.log", LOG),
        harness.slack.add_file(f"{secret} \0.bin", bytes(range(9)) * 500),
    ]
    _, reply = harness.ask(QUESTION, files=attached_files)

    assert "queue is full" in harness.claude.requests[0].text
    assert "could not read" in reply.content
    assert secret not in str(harness.list_question_rows())


def test_downloads_wait_while_other_answers_use_the_memory_limit(make_harness):
    slack_limits = {"max_attachment_bytes_in_progress": 2 * len(LOG)}
    harness, gate = make_harness(sample=False, slack_limits=slack_limits), Gate()
    harness.claude.respond = gate
    for _ in range(4):
        harness.ana.mention_bot(
            harness.channel, QUESTION, files=[harness.slack.add_file("error.log", LOG)]
        )
    gate.wait_for_requests(2)
    harness.ana.mention_bot(harness.channel, "A question without files does not wait?")
    gate.wait_for_requests(1)
    assert len(harness.slack.list_calls("download")) == 2

    gate.release()
    harness.wait_for_empty_queue()
    assert sum("queue is full" in request.text for request in harness.claude.requests) == 4
