import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.answer.rewrite_triggers import needs_rewrite


@pytest.mark.parametrize(
    "text",
    [
        "Wie verschiebe ich eine Seite?",
        "Wie flushe ich den Dispatcher Cache?",
        "WIE VERSCHIEBE ICH EINE SEITE",
        "comment publier une page",
        "¿Quién aprueba /content/site/es/inicio?",
        "Workflowの承認者を変更したい",
        "如何发布页面",
        "hoe publiceer ik een pagina",
        "droits d'accès",
        "Übersetzung starten",
        "la imagen no aparece",
        "как опубликовать страницу",
        "what is the upload limit and how do I add a tag",
        "On the intranet, how do I flush the cache and where are the logs?",
        "two things: 1) how do I unlock a page 2) how do I add a tag",
        "How do I add a tag? Also, my workflow is stuck.",
        "- how do I add a tag\n- who approves legal pages",
    ],
)
def test_foreign_or_multi_part_question_is_rewritten(text):
    assert needs_rewrite(text, "en")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "404",
        "dispatcher flush",
        "how do i pubilsh a pgae",
        "Hans Müller locked my page",
        "Müller locked my page",
        "MIT licence terms",
        "LA office login",
        "how do I add a résumé upload",
        "where is the 「公開」 button",
        "who owns /content/site/de/über-uns",
        "https://www.example.com/de/wie-kann-ich-bestellen.html?a=1?b=2",
        'the dialog says "Die Seite konnte nicht gespeichert werden"',
        "What is MSM and how do I set it up?",
        "how do I publish and unpublish a page",
        "my page isn't live. why? what should I do?",
        "Is the DAM down? Anyone else seeing this?",
        "Was ist das? Wie behebe ich den Fehler?\n"
        "01.02.2026 10:00:00.000 *ERROR* [qtp1] org.apache.sling.Engine Zugriff verweigert",
    ],
)
def test_english_question_typo_path_or_log_is_not_rewritten(text):
    assert not needs_rewrite(text, "en")


@pytest.mark.parametrize(
    ("text", "is_expected"),
    [
        ("Wie verschiebe ich eine Seite?", False),
        ("Replication Queue ist blockiert, was tun?", False),
        ("Wie lade ich Bilder hoch und wer gibt die Seite frei?", True),
        ("how do I move a page", True),
        ("ページを移動したい", True),
    ],
)
def test_german_knowledge_base_rewrites_only_other_languages_and_parts(text, is_expected):
    assert needs_rewrite(text, "de") == is_expected


@settings(max_examples=60)
@given(st.text(), st.sampled_from(["en", "ja"]))
def test_arbitrary_text_gives_a_boolean(text, language):
    assert needs_rewrite(text, language) in (True, False)
