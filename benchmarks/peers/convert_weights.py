"""Write clip-b32's weights in the layout that transformers reads, so that pixeltable runs the very same model.

Usage: convert_weights.py FOLDER
"""

import sys

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor, CLIPTokenizer

REPOSITORY = "timm/vit_base_patch32_clip_224.openai"
RENAMES = {
    "visual.transformer.resblocks": "vision_model.encoder.layers",
    "transformer.resblocks": "text_model.encoder.layers",
    "visual.conv1": "vision_model.embeddings.patch_embedding",
    "visual.class_embedding": "vision_model.embeddings.class_embedding",
    "visual.positional_embedding": "vision_model.embeddings.position_embedding.weight",
    "visual.ln_pre": "vision_model.pre_layrnorm",
    "visual.ln_post": "vision_model.post_layernorm",
    "visual.proj": "visual_projection.weight",
    "token_embedding": "text_model.embeddings.token_embedding",
    "positional_embedding": "text_model.embeddings.position_embedding.weight",
    "ln_final": "text_model.final_layer_norm",
    "text_projection": "text_projection.weight",
    ".ln_": ".layer_norm",
    ".attn.": ".self_attn.",
    "c_fc": "fc1",
    "c_proj": "fc2",
}

tensors = {}
for name, tensor in load_file(hf_hub_download(REPOSITORY, "open_clip_model.safetensors")).items():
    for old, new in RENAMES.items():
        name = name.replace(old, new)
    if "in_proj_" in name:
        for letter, part in zip("qkv", tensor.chunk(3), strict=True):
            tensors[name.replace("in_proj_", f"{letter}_proj.")] = part
    else:
        tensors[name] = tensor.T if name.endswith("projection.weight") else tensor

model = CLIPModel(CLIPConfig())  # its defaults are ViT-B/32
model.load_state_dict(tensors)
model.save_pretrained(sys.argv[1])
tokenizer = CLIPTokenizer(hf_hub_download(REPOSITORY, "vocab.json"), hf_hub_download(REPOSITORY, "merges.txt"))
CLIPProcessor(CLIPImageProcessor(), tokenizer).save_pretrained(sys.argv[1])
