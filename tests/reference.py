"""open_clip's own float32 pipeline, which ours is measured against."""

import numpy as np
import open_clip
import torch
from PIL import Image


class Reference:
    def __init__(self, name):
        self.model, _, self.preprocess = open_clip.create_model_and_transforms(name)
        self.tokenizer = open_clip.get_tokenizer(name)
        self.model.eval().requires_grad_(False)

    def images(self, pictures):
        batch = [self.preprocess(Image.fromarray(p) if isinstance(p, np.ndarray) else p) for p in pictures]
        return self.model.encode_image(torch.stack(batch), normalize=True).numpy()

    def texts(self, texts):
        return self.model.encode_text(self.tokenizer(texts), normalize=True).numpy()


def cosines(ours, theirs):
    return (ours.astype(np.float32) * theirs).sum(axis=1)
