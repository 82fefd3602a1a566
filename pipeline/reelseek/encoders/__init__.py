"""Embed pictures and sentences with frozen towers. Only the modules that run a tower import torch."""
