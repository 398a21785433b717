"""The translation functions, and the completeness of the catalogs."""

import io
import re
from datetime import date
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.extract import extract
from babel.messages.pofile import read_po

from kb.core.concurrency import run_in_background
from kb.core.i18n import (
    DEFAULT_LOCALE,
    _,
    bind_locale,
    format_day,
    get_catalog_path,
    list_locales,
    match_locale,
    ngettext,
    use_locale,
)

ROOT_DIRECTORY = Path(__file__).parents[2]
MAX_LABEL_LENGTH = 75  # of a button or an option in Slack
# Options, commands and settings, which users must type in English.
LITERAL = re.compile(r"\b(?:mode|weight|edition|fusion|top|context|category):(?=\S)|/aem|aem-kb")

for_each_catalog = pytest.mark.parametrize("locale", sorted({*list_locales()} - {DEFAULT_LOCALE}))


@pytest.fixture(scope="module")
def source_message_ids():
    paths = [*ROOT_DIRECTORY.glob("bot/**/*.py"), *ROOT_DIRECTORY.glob("kb/**/*.py")]
    sources = (source for path in paths if b"kb.core.i18n" in (source := path.read_bytes()))
    return {match[1] for source in sources for match in extract("python", io.BytesIO(source))}


def read_messages(locale):
    with get_catalog_path(locale).open("rb") as file:
        return [message for message in read_po(file, abort_invalid=True) if message.id]


def list_forms(text_or_plural_forms):
    is_text = isinstance(text_or_plural_forms, str)
    return [text_or_plural_forms] if is_text else list(text_or_plural_forms)


def extract_syntax(text):
    """Return what a translation must preserve: placeholders, literals and formatting."""
    placeholders = {  # in most languages, a comma is not the thousands separator
        (name, format_spec.replace(",", ""))
        for _text, name, format_spec, _conversion in Formatter().parse(text)
        if name is not None
    }
    return placeholders, sorted(LITERAL.findall(text)), [text.count(mark) for mark in "*`\n<"]


@for_each_catalog
def test_catalog_translates_exactly_the_messages_in_the_source(source_message_ids, locale):
    translated_ids = {
        message.id
        for message in read_messages(locale)
        if all(list_forms(message.string)) and not message.fuzzy
    }
    remediation = "Run `make translations`, and fill in each empty msgstr."
    assert translated_ids == source_message_ids, remediation


@for_each_catalog
def test_translations_keep_placeholders_and_formatting(locale):
    assert [
        translation
        for message in read_messages(locale)
        for translation in list_forms(message.string)
        if translation and extract_syntax(translation) != extract_syntax(list_forms(message.id)[-1])
    ] == []


@for_each_catalog
def test_translated_labels_fit_in_a_button(locale):
    """A label is a short message that is not a sentence."""
    assert [
        message.string
        for message in read_messages(locale)
        if not message.pluralizable
        and len(message.id) <= MAX_LABEL_LENGTH < len(message.string)
        and not re.search(r"[.!?{*]", message.id)
    ] == []


@pytest.mark.parametrize(
    ("language_tag", "expected_locale"),
    [("de-DE", "de"), ("es-LA", "es"), ("FR_ca", "fr"), ("ja-JP", "ja"), ("en-GB", "en")]
    + [(language_tag, "en") for language_tag in ("zh-CN", "../de", "", None)],
)
def test_language_tag_selects_a_catalog_or_english(language_tag, expected_locale):
    assert match_locale(language_tag) == expected_locale


@pytest.mark.parametrize(
    ("locale", "expected_day", "expected_count"),
    [
        ("en", "4 Mar 2026", "a.md is searchable: 0 guides."),
        ("de", "04.03.2026", "a.md ist durchsuchbar: 0 Anleitungen."),
        ("fr", "4 mars 2026", "a.md est consultable\xa0: 0 guide."),
        ("ja", "2026/03/04", "a.md を検索できるようになりました（ガイド 0 件）。"),
    ],
)
def test_dates_and_plurals_follow_the_locale(locale, expected_day, expected_count):
    with use_locale(locale):
        template = ngettext(
            "{name} is searchable: {count} guide.", "{name} is searchable: {count} guides.", 0
        )
        assert format_day(date(2026, 3, 4)) == expected_day
    assert template.format(name="a.md", count=0) == expected_count


def test_locale_reaches_another_thread_only_if_it_is_bound():
    def translate_label():
        return _("Send")

    with use_locale("de"):
        assert run_in_background(translate_label).result() == "Send"
        bound_function = bind_locale(translate_label)
    assert (run_in_background(bound_function).result(), translate_label()) == ("Senden", "Send")
