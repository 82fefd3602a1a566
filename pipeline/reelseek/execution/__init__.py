"""Run work on this machine or on Ray."""
