import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.search.keyword.tokenizer import find_match_spans, tokenize_query, tokenize_text


@pytest.mark.parametrize(
    ("document_text", "query_text"),
    [
        ("cq:lastModified", "lastModified"),
        ("cq:lastModified", "last modified"),
        ("OakAccess", "oakaccess"),
        ("OakAccess0000", "oak access"),
        ("/content/dam/site/a.jpg", "/content/dam"),
        ("org.apache.sling.SlingException:", "SlingException"),
        ("front-end", "frontend"),
        ("Publishing pages", "published page"),
        ("Größe ändern", "grosse andern"),
        ("l’élément", "element"),
        ("ページを公開する方法", "公開"),
        ("ＡＥＭ ﬁle", "aem file"),
        ("ページ・ロック", "ﾍﾟｰｼﾞ ﾛｯｸ"),
        ("サーバーを再起動", "サーバ"),
        ("Dispatcherのキャッシュ", "ｄｉｓｐａｔｃｈｅｒ"),
        ("清除AEM6.5的缓存", "6.5 缓存"),
        ("上传图片", "图"),
        ("𠮷田さん", "𠮷田"),
        ("페이지를 게시합니다", "페이지 게시"),
        ("ขั้นตอนเผยแพร่หน้าเว็บ", "เผยแพร่"),
    ],
)
def test_terms_include_those_of_parts_and_spelling_variants(document_text, query_text):
    assert tokenize_text(query_text)
    assert set(tokenize_text(query_text)) <= set(tokenize_text(document_text))


def test_different_version_numbers_have_no_common_term():
    assert set(tokenize_text("6.5")).isdisjoint(tokenize_text("65 6.4 5.6"))


@pytest.mark.parametrize(
    ("query_text", "expected_words"),
    [
        ("ページがロックされていて編集できません", ["ページ", "ロック", "編集"]),
        ("AEMで公開を完了する方法を教えてください", ["AEM", "公開", "完了"]),
        ("请问如何删除我的旧页面？", ["删除", "旧页", "页面"]),
        ("目的", ["目的"]),
        ("¿Cómo puedo publicar una página?", ["publicar", "pagina"]),
    ],
)
def test_query_words_exclude_particles_and_question_words(query_text, expected_words):
    assert list(tokenize_query(query_text)) == expected_words


@pytest.mark.parametrize(
    ("document_text", "query_text", "is_match"),
    [
        ("エラーログファイル", "ファイル", True),
        ("エラーログ", "ログ", True),
        ("ログを見る", "アクセスログ", True),
        ("ブログ", "ログ", False),
        ("クリック", "クリア", False),
        ("募集してください", "編集してください", False),
    ],
)
def test_japanese_query_matches_components_but_not_similar_words(
    document_text, query_text, is_match
):
    query_terms = {term for terms in tokenize_query(query_text).values() for term in terms}
    assert query_terms.isdisjoint(tokenize_text(document_text)) != is_match


@pytest.mark.parametrize(
    ("text", "query_text", "expected_matches"),
    [
        ("点击按钮以发布页面和图片", "如何发布页面", ["发布页面"]),
        ("ﾀﾞｯｼｭﾎﾞｰﾄﾞでＡＥＭのｷｬｯｼｭを再公開", "aemのキャッシュと公開", ["ＡＥＭ", "ｷｬｯｼｭ", "公開"]),
    ],
)
def test_match_spans_cover_only_matching_part_of_unspaced_text(text, query_text, expected_matches):
    spans = find_match_spans(text, tokenize_query(query_text))
    assert [text[start:end] for start, end in spans] == expected_matches


@given(st.text("页面公開的了々ページーｶﾞのをです한국กิ่ำa1.・ \u3099", max_size=30))
def test_query_terms_are_among_indexed_terms_of_same_text(text):
    terms_by_word = tokenize_query(text)
    assert {terms[0] for terms in terms_by_word.values()} <= set(tokenize_text(text))
    offsets = [offset for span in find_match_spans(text, terms_by_word) for offset in span]
    assert offsets == sorted(offsets)


def test_match_spans_locate_unnormalized_words():
    text = "Published café pages"
    assert [text[start:end] for start, end in find_match_spans(text, ["publish", "cafe"])] == [
        "Published",
        "café",
    ]


@given(st.text())
def test_terms_are_short_and_contain_no_reserved_character(text):
    assert not re.search(r'[\s,"\\{}#^\0]', "".join(tokenize_text(text)))
    assert all(0 < len(term.encode()) < 400 for term in tokenize_text(text))
