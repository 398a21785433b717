"""Recognizes common thanks and greetings, which then cost no storage and no model call.

The lists are an optimization. `kb.answer.triage` decides about a message that they do not cover.
"""

import re

from kb.search.keyword.tokenizer import normalize_for_search
from kb.search.keyword.unspaced_scripts import UNSPACED_SCRIPTS

MAX_ACKNOWLEDGEMENT_CHARACTERS = 200

# One line for each language, with phrases separated by commas.
_THANKS = """
thank, thanks, thank you, thx, ty, cheers, much appreciated, appreciate it
danke, dank, dankeschön, danke schön, vielen dank, besten dank, herzlichen dank
merci
gracias, muchas gracias, mil gracias
grazie
obrigado, obrigada, valeu
bedankt, dank je, dank u, dankjewel
tack, tak, takk, kiitos
dzięki, dziękuję, děkuji, díky, ďakujem, hvala, köszönöm, köszi, mulțumesc, mersi
спасибо, благодарю, дякую, благодаря
ευχαριστώ, teşekkürler, teşekkür ederim, sağol
شكرا, شكراً, תודה, धन्यवाद, शुक्रिया
terima kasih, makasih, cảm ơn, cám ơn, salamat
ありがとう, 有難う, どうも, 助かりました, 助かります, 感謝します
谢谢, 謝謝, 多谢, 多謝, 感谢, 感謝
감사합니다, 감사해요, 고맙습니다, 고마워요, 고마워
ขอบคุณ
"""
# After a clarifying question, these mean "yes". Elsewhere they end the conversation.
_AGREEMENT = """
ok, okay, d'accord, vale, tak, 好的, 👍, 👌, ✅, :+1:, :thumbsup:, :ok_hand:, :white_check_mark:
"""
_APPROVAL = """
ok, okay, great, perfect, nice, cool, awesome, brilliant, got it, super, top
that worked, it worked, that works, it works, that helped, it helped, that helps, it helps
prima, perfekt, alles klar, verstanden, hat geklappt, hat funktioniert, funktioniert
parfait, génial, ça marche, ça fonctionne, d'accord, c'est bon
perfecto, vale, funciona, ya funciona, entendido
perfetto, funziona, perfeito, funcionou, het werkt, działa, отлично, понятно, работает
了解, 承知しました, 解決しました, できました, わかりました, 分かりました
好的, 明白, 收到, 解决了, 可以了, 알겠습니다
"""
# These mean nothing by themselves, and "so?" or "please" may continue a conversation.
_MODIFIERS = """
a lot, so much, very much, again, many, for the help, for your help
dir, euch, sehr, nochmal, für die hilfe, für deine hilfe
beaucoup, bien, pour ton aide, pour votre aide, por la ayuda, por tu ayuda
mille, muito, wel, bardzo, så mycket, большое, çok, جزيلا, רבה
ございます, ございました, です, しました, 你, 您, 非常, 了, 啦, 정말, มาก, ครับ, ค่ะ, นะ
"""
_GREETINGS = """
hi, hello, hey, morning, good morning, good afternoon, good night, all, everyone, team, folks
hallo, moin, guten morgen, guten tag, zusammen, bonjour, salut, à tous
hola, buenos días, buenas tardes, a todos, buongiorno, ciao, a tutti, olá, bom dia, goedemorgen
cześć, dzień dobry, привет, всем, доброе утро, merhaba, günaydın, صباح الخير, مرحبا
おはよう, こんにちは, お疲れ様, お疲れさま, でした, 大家好, 你好, 早上好, 안녕하세요, สวัสดี
"""

_QUESTION_MARKS = "?¿؟"  # normalization maps the full-width one to "?"
_QUESTION_MARK = re.compile(rf"[{_QUESTION_MARKS}](?![A-Za-z0-9])|¿")  # not a URL's query string
_NON_WORD = rf":[\w+'-]+:|[^\w{_QUESTION_MARKS}]"  # an emoji, punctuation or a space
_WORD_BOUNDARY = rf"(?!(?<=[^\W{UNSPACED_SCRIPTS}])[^\W{UNSPACED_SCRIPTS}])"


def _normalize_message(text: str) -> str:
    return normalize_for_search(text).casefold().replace("’", "'")


def _build_pattern(*phrase_lists: str) -> str:
    phrases = re.findall(r"[^,\s][^,\n]*", _normalize_message("".join(phrase_lists)))
    alternatives = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    return f"{_WORD_BOUNDARY}(?:{alternatives}){_WORD_BOUNDARY}"


_ACKNOWLEDGEMENT_PHRASE = re.compile(_build_pattern(_THANKS, _APPROVAL))
_ACKNOWLEDGEMENT_PART = re.compile(f"{_build_pattern(_THANKS, _APPROVAL, _MODIFIERS)}|{_NON_WORD}")
_AGREEMENT_PHRASE = re.compile(_build_pattern(_AGREEMENT))
_GREETING = re.compile(_build_pattern(_GREETINGS))


def has_question_mark(text: str) -> bool:
    return bool(_QUESTION_MARK.search(text.replace("？", "? ")))


def has_acknowledgement_phrase(text: str) -> bool:
    """Return whether `text` contains thanks or approval, possibly among other words."""
    return bool(_ACKNOWLEDGEMENT_PHRASE.search(_normalize_message(text)))


def is_acknowledgement(text: str) -> bool:
    """Return whether `text` only ends a conversation, such as "thanks, that worked" or an emoji."""
    if len(text) > MAX_ACKNOWLEDGEMENT_CHARACTERS:
        return False
    has_words = bool(re.sub(_NON_WORD, "", text))
    remainder = _ACKNOWLEDGEMENT_PART.sub("", _normalize_message(text))
    return not remainder and (not has_words or has_acknowledgement_phrase(text))


def is_agreement(text: str) -> bool:
    """Return whether `text` is an acknowledgement that can also mean "yes", such as "ok"."""
    if not is_acknowledgement(text):
        return False
    remainder, match_count = _AGREEMENT_PHRASE.subn(" ", _normalize_message(text))
    return match_count > 0 and not has_acknowledgement_phrase(remainder)


def is_greeting_or_acknowledgement(text: str) -> bool:
    """Return whether `text` has nothing but greetings, thanks and emoji."""
    return len(text) <= MAX_ACKNOWLEDGEMENT_CHARACTERS and not _ACKNOWLEDGEMENT_PART.sub(
        "", _GREETING.sub(" ", _normalize_message(text))
    )
