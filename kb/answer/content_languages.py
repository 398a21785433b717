"""The languages that the knowledge base is written in, estimated from a sample of its guides."""

from collections import Counter
from dataclasses import dataclass

from sqlalchemy import func, select

from kb.answer.language_detection import detect_guide_language
from kb.core.language import ENGLISH, get_language_name
from kb.storage.database import Database
from kb.storage.models.documents import Guide

SAMPLE_GUIDE_COUNT = 200  # of each authority
SAMPLE_CHARACTERS = 600
MAX_GUIDE_WEIGHT_BYTES = 20_000  # so that the result does not depend on one manual being sampled
MAX_TEAM_LANGUAGES = 4


@dataclass(frozen=True)
class ContentLanguages:
    """ISO 639 codes."""

    main: str = ENGLISH  # that of most of the content
    team: tuple[str, ...] = ()  # the other languages of the team's guides, most used first

    def describe(self) -> str:
        description = f"The knowledge base is mainly in {get_language_name(self.main)}."
        if names := ", ".join(map(get_language_name, self.team)):
            description += f" Some of the team's guides are in {names}."
        return description


class ContentLanguageDetector:
    """Thread-safe. The result is computed once for each revision of the knowledge base."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._revision_and_languages = "", ContentLanguages()  # one tuple, so updates are atomic

    def get_languages(self) -> ContentLanguages:
        cached_revision, languages = self._revision_and_languages
        if (revision := self._database.get_revision()) != cached_revision:
            team_bytes = self._estimate_bytes_by_language("team")
            total_bytes = team_bytes + self._estimate_bytes_by_language("vendor")
            main = max(total_bytes, key=total_bytes.__getitem__, default=ENGLISH)
            others = [language for language, _ in team_bytes.most_common() if language != main]
            languages = ContentLanguages(main, tuple(others[:MAX_TEAM_LANGUAGES]))
            self._revision_and_languages = revision, languages
        return languages

    def _estimate_bytes_by_language(self, authority: str) -> Counter[str]:
        is_included = (Guide.authority == authority) & Guide.retired_at.is_(None)
        sample = (
            select(
                func.substr(Guide.content, 1, SAMPLE_CHARACTERS),
                func.least(func.octet_length(Guide.content), MAX_GUIDE_WEIGHT_BYTES),
                select(func.count()).select_from(Guide).where(is_included).scalar_subquery(),
            )
            .where(is_included)
            .order_by(Guide.content_hash)  # a uniform sample, and the same in every process
            .limit(SAMPLE_GUIDE_COUNT)
        )
        with self._database.connect() as connection:
            rows = connection.execute(sample).all()
        byte_counts: Counter[str] = Counter()
        for prefix, byte_count, guide_count in rows:
            byte_counts[detect_guide_language(prefix)] += byte_count * guide_count // len(rows)
        return byte_counts
