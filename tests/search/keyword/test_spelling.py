import pytest

from kb.search.keyword.spelling import correct_spelling
from kb.search.keyword.tokenizer import tokenize_text
from kb.search.query import Query

FREQUENCIES = dict.fromkeys(tokenize_text("dispatcher bin pipeline sonar cache"), 1)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dispatcerのキャッシュを削除する手順", {"Dispatcer": "dispatcher"}),
        ("sonar pipeline cache bien", {"bien": "bin"}),
        ("sonar pipeline cache: la línea está bien", {}),
    ],
)
def test_only_latin_words_in_language_of_guides_are_corrected(text, expected):
    assert correct_spelling(Query.parse(text), FREQUENCIES, lambda _: FREQUENCIES) == expected
