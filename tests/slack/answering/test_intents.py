"""Classification of lookups and questions."""

import pytest

from bot.slack.answering.intents import classify_intent


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("error 404", ("error", "404")),
        ("Error `OakAccess0000`", ("error", "OakAccess0000")),
        ("error SegmentNotFoundException", ("error", "SegmentNotFoundException")),
        ("owner /content/site/en", ("owner", "/content/site/en")),
        ("owner careers page on the german site", ("owner", "careers page on the german site")),
        ("search for replication queue", ("search", "replication queue")),
        ("search how to publish", ("search", "how to publish")),
        ("search page not found", ("search", "page not found")),
        ("error 404 after publishing a new page", None),
        ("error handling", None),
        ("owner of /content/site/en left, who takes over", None),
        ("search is broken on the intranet", None),
        ("search not working", None),
        ("search results don't show new pages", None),
        ("search component: how do I set it up?", None),
        ("help me publish a page", None),
    ],
)
def test_sentence_that_starts_like_a_lookup_is_classified_as_a_question(text, expected):
    assert classify_intent(text) == (expected or ("question", text))
