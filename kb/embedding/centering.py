"""Gives every sentence-transformers model a similar range of cosine similarities.

Many models put all vectors in a narrow cone: Granite's unrelated texts have a cosine of 0.75, and
related ones 0.87. Keyword scores would then decide every hybrid search. Subtracting the common
direction spreads the cosines out, and hardly changes their order.
"""

from collections.abc import Callable

import numpy as np

from kb.embedding.base import normalize_vectors
from kb.embedding.model_config import ModelConfig
from kb.embedding.onnx_model import OnnxModel
from kb.storage.vector_codec import Vectors

# Stored vectors depend on both constants, so neither may change.
CENTER_WEIGHT = 0.9  # below 1, so that no vector becomes zero
CALIBRATION_TEXTS = (
    "How do I change this setting?",
    "The program stopped with an unexpected message.",
    "Select an item in the list, then click the button.",
    "This document describes the process and its requirements.",
    "Why does the result look different today?",
    "Ask your administrator for access.",
    "The new version adds several features.",
    "Who is responsible for the report?",
    "The train leaves at seven in the morning.",
    "Add the flour and stir until smooth.",
    "Prices rose by three percent last year.",
    "The river flows through a wide valley.",
    "She scored twice in the second half.",
    "Where can I buy tickets for the concert?",
    "The patient recovered after a week.",
    "The contract ends on the last day of the month.",
    "Wo finde ich die Anleitung dazu?",
    "Le magasin est fermé le dimanche.",
    "No entiendo qué ha pasado con el pedido.",
    "この資料の内容を確認してください。",
)


class CenteredModel(OnnxModel):
    """Subtracts the mean vector of `CALIBRATION_TEXTS`, embedded with the same prompt."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self._query_center = self._document_center = _compute_center(super().embed_query)
        if config.document_prompt != config.query_prompt:
            self._document_center = _compute_center(super().embed_document)

    def embed_query(self, text: str) -> Vectors:
        return normalize_vectors(super().embed_query(text)) - self._query_center

    def embed_document(self, text: str) -> Vectors:
        return normalize_vectors(super().embed_document(text)) - self._document_center


def _compute_center(embed_text: Callable[[str], Vectors]) -> Vectors:
    vectors = normalize_vectors(np.stack([embed_text(text) for text in CALIBRATION_TEXTS]))
    center: Vectors = CENTER_WEIGHT * vectors.mean(axis=0)
    return center
