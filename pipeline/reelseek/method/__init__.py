"""Implement TF-PRVR and its baselines, as plain functions over arrays."""
