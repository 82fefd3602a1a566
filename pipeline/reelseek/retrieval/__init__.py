"""Ranking videos for queries, and finding the spans within them."""
