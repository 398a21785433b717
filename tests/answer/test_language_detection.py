import pytest

from kb.answer.language_detection import detect_guide_language, is_foreign


@pytest.mark.parametrize(
    ("text", "expected_language"),
    [
        ("# Purge\n\n1. Open Cloud Manager.\n2. Run `curl -X PURGE`.\n3. Check x-cache.", "en"),
        ("| Site | Owner |\n|---|---|\n| US | Ana |\n| DE | Jörg |", "en"),
        ("Hero: 1920x600 px, JPEG, max 400 KB. Teaser: 600x400 px. Logo: SVG.", "en"),
        ("", "en"),
        ("Nach dem Deployment den Dispatcher Cache mit dem Flush Agent leeren.", "de"),
        ("Dispatcher のキャッシュは Flush Agent で削除します。手順を確認してください。", "ja"),
        ("Чтобы опубликовать страницу, откройте консоль и выберите нужную страницу.", "ru"),
    ],
)
def test_terse_guide_is_english_and_prose_has_its_language(text, expected_language):
    assert detect_guide_language(text) == expected_language


def test_word_shared_with_english_does_not_make_a_polish_question_foreign():
    assert not is_foreign("jak opublikować stronę w AEM i co to jest", "pl")
    assert is_foreign("how do I move a page to another folder of the site", "pl")
