"""Text embedding with a local ONNX model or a remote provider."""

from kb.embedding.base import Embedder
from kb.embedding.onnx import LOCAL_MODEL
from kb.embedding.pinned import PinnedModel
from kb.embedding.registry import EmbedderRegistry, ModelChangedError, record_model, switch_model

__all__ = [
    "LOCAL_MODEL",
    "Embedder",
    "EmbedderRegistry",
    "ModelChangedError",
    "PinnedModel",
    "record_model",
    "switch_model",
]
