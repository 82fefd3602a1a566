"""Load open_clip, encode one sentence, and search a NumPy array. Usage: run_plain_search.py VECTORS.npy TEXT."""

import sys

import numpy as np
import open_clip
import torch

NAME = "hf-hub:timm/vit_base_patch32_clip_224.openai"
model, tokenizer = open_clip.create_model(NAME).eval(), open_clip.get_tokenizer(NAME)
with torch.inference_mode():
    query = model.encode_text(tokenizer([sys.argv[2]]), normalize=True).numpy()[0]
print(np.argsort(-(np.load(sys.argv[1]) @ query))[:10].tolist())
