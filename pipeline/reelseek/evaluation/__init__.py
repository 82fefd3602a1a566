"""Measuring retrieval against labels, and showing why it answers as it does."""
