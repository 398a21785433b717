"""Buttons and notices in the locale of each user."""

import ast
import threading
from pathlib import Path

import pytest

import bot.slack
from bot.slack.api.locales import UserLocales
from kb.core.i18n import _, get_locale, list_locales, use_locale
from tests.slack.helpdesk.helpers import HelpdeskDriver
from tests.slack.helpers import QUESTION
from tests.support import wait_until

# Builder name -> the indexes of its arguments that are a modal's title or submit label.
MODAL_LABEL_INDEXES = {"build_form": (1, 2), "build_modal": (0,), "build_notice_modal": (0,)}
MAX_MODAL_LABEL_LENGTH = 24


def list_user_lookups(slack, user):
    return [call for call in slack.list_calls("users.info") if call.args["user"] == user.id]


def test_first_command_is_acknowledged_and_answered_in_german_with_one_lookup(make_harness):
    harness = make_harness(with_claude=False)
    harness.ana.locale = "de-DE"

    harness.run_command(QUESTION)

    acknowledgement, reply = sorted(
        harness.slack.list_bot_messages(), key=lambda message: len(message.content)
    )
    assert acknowledgement.content == "Ich sehe nach …"
    assert {"Warum diese Quellen?", "Im Channel teilen", "Jemanden fragen"} <= set(reply.buttons)
    assert "Aus der Wissensdatenbank zitiert" in reply.content  # a note from kb/
    assert len(list_user_lookups(harness.slack, harness.ana)) == 1

    # The cached answer has German notes, so a user with an unsupported locale must not get it.
    harness.ana = harness.slack.add_user("Rui", locale="pt-BR")
    assert "Quoted from the knowledge base" in harness.run_command(QUESTION).content


def test_replica_that_never_saw_the_user_answers_in_their_locale(make_harness):
    harness = make_harness(with_claude=False)
    harness.ana.locale = "ja-JP"
    harness.bot.stop(1)  # it still stores the question, but no longer claims it
    question = harness.ana.mention_bot(harness.channel, QUESTION)
    assert not harness.slack.list_bot_messages()

    harness.start_bot()
    harness.wait_for_empty_queue()

    (reply,) = harness.slack.list_bot_messages(harness.channel, question)
    assert "担当者に質問" in reply.buttons


def test_forms_and_home_follow_the_user_who_clicks_and_a_changed_locale(make_harness):
    helpdesk = HelpdeskDriver(make_harness())
    ana, luc = helpdesk.ana, helpdesk.slack.add_user("Luc", locale="fr-FR")
    _question, reply = helpdesk.ask(QUESTION)

    luc.click(reply, "feedback_buttons", "down")
    helpdesk.slack.wait_until(lambda: luc.modal and luc.modal.inputs)

    assert luc.modal.title == "Quel est le problème\xa0?"
    assert "Ask a person" in reply.buttons
    assert "How to ask" in helpdesk.load_home(ana).content
    ana.locale = "es-LA"
    assert "Cómo preguntar" in helpdesk.load_home(ana).content

    helpdesk.harness.ana = helpdesk.slack.add_user("Gus", locale="es-ES", is_guest=True)
    assert "no a invitados" in helpdesk.run_command(QUESTION).content


def test_slow_lookup_falls_back_to_english_without_a_second_wait():
    release_event, requested_ids = threading.Event(), []

    def fetch_user(user_id):
        requested_ids.append(user_id)
        release_event.wait()
        locales.record_locale(user_id, "de")

    locales = UserLocales(fetch_user, timeout_seconds=0.01)
    with locales.use_user_locale("U1"):
        assert not requested_ids
        assert (get_locale(), get_locale()) == ("en", "en")
        release_event.set()
        wait_until(lambda: get_locale() == "de")
    assert requested_ids == ["U1"]


def iter_modal_labels(tree):
    for node in ast.walk(tree):
        label_nodes = []
        if isinstance(node, ast.Assign) and "_TITLE" in ast.unparse(node.targets[0]):
            label_nodes = [node.value]
        elif isinstance(node, ast.Call):
            indexes = MODAL_LABEL_INDEXES.get(ast.unparse(node.func).rpartition(".")[2], ())
            label_nodes = [node.args[index] for index in indexes]
        for call in (child for label_node in label_nodes for child in ast.walk(label_node)):
            if isinstance(call, ast.Call) and isinstance(call.args[0], ast.Constant):
                yield call.args[0].value


@pytest.fixture(scope="module")
def modal_labels():
    paths = Path(bot.slack.__file__).parent.glob("helpdesk/**/*.py")
    labels = {label for path in paths for label in iter_modal_labels(ast.parse(path.read_text()))}
    assert {"Ask a person", "What was wrong?", "Send"} <= labels
    return labels | {"Close", "Cancel"}


@pytest.mark.parametrize("locale", list_locales())
def test_modal_titles_and_buttons_are_not_truncated(modal_labels, locale):
    with use_locale(locale):
        assert [
            label for label in map(_, modal_labels) if len(label) > MAX_MODAL_LABEL_LENGTH
        ] == []
