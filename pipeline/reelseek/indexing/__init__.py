"""Deciding what an index run has to do, and recording what it did."""
