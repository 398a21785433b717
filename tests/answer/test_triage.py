import pytest

from kb.answer.triage import CHANNEL_PROMPT, MessageTriage, UnsolicitedMessage
from kb.core.identity import Principal
from tests.fakes.server import HttpError

USER = Principal("U1")
FOREIGN_REPORT = UnsolicitedMessage("ページが公開されません。", is_follow_up=False)
FOREIGN_QUESTION = UnsolicitedMessage("Wer kommt mit in die Kantine?", is_follow_up=False)


def create_triage(app):
    return MessageTriage(app.search, app.embedders, app.claude)


def test_local_signals_decide_only_clear_cases(make_app):
    expected_decisions = {
        ("Anyone up for lunch at 12?", False): "ignore",
        ("I am at the doctor's this afternoon", False): "ignore",
        ("how do i unpublish a page", False): "answer",
        ("誰が /content/site/ja の担当ですか？", False): "answer",
        ("Kann jemand den Dispatcher leeren?", False): "undecided",
        ("can someone restore the page that I deleted", False): "answer",
        ("Who approves my holiday request?", False): "undecided",
        ("Quel manager a réservé la salle ?", False): "undecided",
        ("my page is not showing on the live site", False): "undecided",
        ("Wie kann ich eine Seite verschieben", False): "undecided",
        ("that button is greyed out for me", True): "answer",
        ("yes", True): "answer",
        ("merci, et pour annuler ?", True): "answer",
        ("thanks, but nothing changed", True): "undecided",
        ("Asante sana!", True): "undecided",
    }
    triage = create_triage(make_app(sample=True))
    decisions = {
        key: triage.classify_locally(UnsolicitedMessage(*key)) for key in expected_decisions
    }
    assert decisions == expected_decisions


def test_undecided_message_costs_one_short_call_without_tools(make_app, claude):
    triage = create_triage(make_app(**claude.settings))
    claude.enqueue_replies("ANSWER", "Ignore.")
    assert triage.needs_answer(FOREIGN_REPORT, USER)
    assert not triage.needs_answer(UnsolicitedMessage("Ça va ? " * 500, False), USER)
    first, second = claude.requests
    assert (first.system, first.tool_names) == (CHANNEL_PROMPT, second.tool_names)
    assert not first.tool_names
    assert FOREIGN_REPORT.text in first.text
    assert len(second.text) < 700


def test_classification_leaves_half_of_hourly_limit_for_answers(make_app, claude):
    triage = create_triage(make_app(**claude.settings, calls_per_person=4))
    claude.respond = "ANSWER"
    assert [triage.needs_answer(FOREIGN_REPORT, USER) for _ in range(3)] == [True, True, False]
    assert claude.call_count == 2


@pytest.mark.parametrize("reply", [HttpError(529), "I cannot tell."])
def test_question_mark_decides_if_claude_gives_no_verdict(make_app, claude, reply):
    triage = create_triage(make_app(**claude.settings))
    claude.respond = reply
    assert triage.needs_answer(FOREIGN_QUESTION, USER)
    assert not triage.needs_answer(FOREIGN_REPORT, USER)


def test_without_claude_only_an_undecided_follow_up_is_answered(app):
    triage = create_triage(app)
    assert not triage.needs_answer(FOREIGN_QUESTION, USER)
    assert triage.needs_answer(UnsolicitedMessage("Danke, aber es geht nicht", True), USER)
