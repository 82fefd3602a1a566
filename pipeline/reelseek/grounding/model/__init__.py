"""Load and run CTVG. Only these modules import torch."""
