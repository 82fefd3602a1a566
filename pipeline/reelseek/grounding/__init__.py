"""Finding every interval in which a query occurs, with CTVG. Only the modules that run the model import torch."""
