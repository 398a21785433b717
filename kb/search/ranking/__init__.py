"""Relevance threshold, rank fusion, reranking, authority and result diversity."""
