"""Recall, false positives and latency of the search for error guides."""
