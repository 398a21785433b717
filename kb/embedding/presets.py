"""Short names and calibrated thresholds for known sentence-transformers models."""

from dataclasses import dataclass

from kb.embedding.base import RelevanceThresholds


@dataclass(frozen=True)
class Preset:
    repository: str
    thresholds: RelevanceThresholds


PRESETS = {
    "multilingual": Preset(
        "ibm-granite/granite-embedding-97m-multilingual-r2",
        RelevanceThresholds(
            min_cosine=0.25,
            min_score_ratio=0.7,
            min_error_guide_cosine=0.45,
            min_quote_cosine=0.55,
            min_related_cosine=0.4,
            relevant_cosine=0.55,
            full_keyword_coverage=0.5,
            on_topic_cosine=0.45,
        ),
    ),
}


def get_thresholds(base_name: str) -> RelevanceThresholds:
    """`base_name` is the last part of a repository's name, or the name of a copy's directory."""
    for preset in PRESETS.values():
        if preset.repository.endswith(f"/{base_name}"):
            return preset.thresholds
    return RelevanceThresholds()
