"""How the local signals classify model-labelled Slack messages. Claude is not called.

Precision and recall therefore have two bounds: the undecided messages are all classified
correctly, or are handled as during an outage of Claude.
"""

import csv
from collections import Counter
from pathlib import Path

from bot.slack.answering.intents import can_be_question
from kb.answer.acknowledgements import has_question_mark, is_acknowledgement
from kb.answer.triage import Decision, UnsolicitedMessage
from kb.app import Application

DATA_DIRECTORY = Path(__file__).parent / "data"
# The labels of the messages that need an answer, and of those that do not.
LABEL_PAIRS = (("question", "chatter"), ("follow_up", "thanks"))


def load_messages(split: str) -> list[dict[str, str]]:
    with (DATA_DIRECTORY / f"messages-{split}.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def classify_message(app: Application, text: str, *, is_follow_up: bool) -> Decision:
    """Apply the listener's filter, then the handler's."""
    if is_acknowledgement(text) if is_follow_up else not can_be_question(text):
        return "ignore"
    return app.triage.classify_locally(UnsolicitedMessage(text, is_follow_up))


def print_metrics(app: Application, split: str) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for message in load_messages(split):
        label, text = message["label"], message["text"]
        is_follow_up = label in LABEL_PAIRS[1]
        decision = classify_message(app, text, is_follow_up=is_follow_up)
        counts[label, decision] += 1
        counts[label, "fallback"] += decision == "undecided" and (
            is_follow_up or has_question_mark(text)
        )
    print(f"{split:20}answer  ignore  undecided")
    for positive, negative in LABEL_PAIRS:
        for label in (positive, negative):
            columns = (counts[label, name] for name in ("answer", "ignore", "undecided"))
            print("{:20}{:6}  {:6}  {:9}".format(label, *columns))
        total = sum(counts[positive, name] for name in ("answer", "ignore", "undecided"))
        for name, true_extra, false_extra in (
            ("perfect classifier", counts[positive, "undecided"], 0),
            ("outage", counts[positive, "fallback"], counts[negative, "fallback"]),
        ):
            true_count = counts[positive, "answer"] + true_extra
            precision = true_count / (true_count + counts[negative, "answer"] + false_extra)
            print(f"  {name}: precision {precision:.2f}, recall {true_count / total:.2f}")
