"""Decode pictures and sound, in processes that may crash."""
