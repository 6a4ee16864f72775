"""Recall: text analysis, the in-process index, and ranking."""
