"""Benchmarks for questions and messages in other languages than English."""
