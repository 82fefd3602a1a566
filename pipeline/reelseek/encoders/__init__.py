"""Frozen image and text towers. Only the modules that run a tower import torch."""
