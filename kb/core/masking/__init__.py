"""Masking of secrets in text before it is stored, logged or sent to another service."""

from kb.core.masking.deadline import CpuDeadline, compute_cpu_deadline
from kb.core.masking.tables import get_label_kind
from kb.core.masking.text import MaskedText, mask, mask_line
from kb.core.masking.urls import mask_url
from kb.core.masking.validators import MARKER

# Increment when `mask` detects more, so that stored text is masked again.
MASKING_VERSION = 2

__all__ = [
    "MARKER",
    "MASKING_VERSION",
    "CpuDeadline",
    "MaskedText",
    "compute_cpu_deadline",
    "get_label_kind",
    "mask",
    "mask_line",
    "mask_url",
]
