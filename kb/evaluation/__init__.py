"""Measurement of the quality of search and answers on a team's own questions."""
