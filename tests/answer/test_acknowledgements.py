import pytest

from kb.answer.acknowledgements import (
    has_question_mark,
    is_acknowledgement,
    is_agreement,
    is_greeting_or_acknowledgement,
)


@pytest.mark.parametrize(
    "text",
    [
        "Thanks a lot, that worked :tada:",
        "👍",
        "Danke!",
        "VIELEN DANK, hat geklappt",
        "Ça marche, merci beaucoup !",
        "ca marche",
        "¡Muchas gracias!",
        "Спасибо большое",
        "ありがとうございました！",
        "好的，谢谢",
        "ขอบคุณมากครับ",
    ],
)
def test_thanks_in_a_listed_language_is_an_acknowledgement(text):
    assert is_acknowledgement(text)


@pytest.mark.parametrize(
    "text",
    [
        "ok?",
        "ありがとう？",
        "Danke, hat nicht geklappt",
        "できません",
        "again",
        "type",
        "oktop",
        "6.5",
    ],
)
def test_reply_with_any_other_content_is_not_an_acknowledgement(text):
    assert not is_acknowledgement(text)


def test_acknowledgement_is_agreement_only_without_thanks_or_success():
    assert all(map(is_agreement, ["OK!", "d’accord", ":+1::skin-tone-3:", "👍", "好的"]))
    assert not any(map(is_agreement, ["ok, danke", "ok it works", ":tada:", "ok?", "book", ""]))


def test_greeting_is_recognized_unless_a_request_follows():
    assert is_greeting_or_acknowledgement("Guten Morgen zusammen! :wave:")
    assert is_greeting_or_acknowledgement("おはようございます")
    assert not is_greeting_or_acknowledgement("Hallo zusammen, der Editor hängt")


def test_question_mark_of_any_script_counts_except_in_a_url():
    assert all(map(has_question_mark, ["why?", "なぜ？AEM", "なぜ?教えて", "¿por qué", "لماذا؟"]))
    assert not has_question_mark("https://example.com/page?wcmmode=disabled")
