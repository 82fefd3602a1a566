"""Where the stages run: on this machine, or on Ray."""
