import subprocess
import sys

import numpy as np
import open_clip
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from footage import save_random_clip
from reelseek.arrays import widen
from reelseek.encoders import sentences
from reelseek.encoders.catalog import find_model
from reelseek.encoders.text import TextEncoder
from reelseek.encoders.tokens import tokenise
from reference import Reference

THEIRS = open_clip.get_tokenizer("ViT-B-32")
# open_clip drops U+0345, by a quirk of its pattern's case folding.
LETTERS = st.characters(max_codepoint=0x52F, exclude_categories=["Cn"], exclude_characters="\u0345")
WRITING = LETTERS | st.sampled_from("猫が走る🙂’ﬁＡ\u2003")  # noqa: RUF001


@given(st.lists(st.text(WRITING) | st.text("abcdst' 019.-&;#E\n"), min_size=20, max_size=20))
@example(["Tom &amp;amp; Jerry's 1990s CAFÃ©", "we'll 've it'S", "", "a</w>b"])
def test_tokens_are_open_clips(texts):
    assert [list(tokenise(text)) for text in texts] == [THEIRS.encode(text, add_special_tokens=True) for text in texts]


def test_a_sentence_cannot_spell_its_own_end():
    assert tokenise("a <end_of_text> dog").count(THEIRS.eot_token_id) == 1


@pytest.mark.parametrize("stored", [torch.float32, torch.float16, torch.bfloat16])
def test_sentences_that_share_their_beginnings_get_their_own_vectors(tmp_path, monkeypatch, stored):
    monkeypatch.setattr(sentences, "CPU_TOKENS", 100)
    file, rng = save_random_clip(tmp_path) / "open_clip_model.safetensors", np.random.default_rng(0)
    save_file({name: tensor.to(stored) for name, tensor in load_file(file).items()}, file)
    texts = [" ".join(rng.choice(["a", "dog", "runs"], rng.integers(1, 20))) for _ in range(200)]
    vectors, cut = TextEncoder(find_model(str(tmp_path))).encode(texts)
    np.testing.assert_allclose(vectors, Reference(f"local-dir:{tmp_path}").texts(texts), atol=1e-5)
    assert cut == [place for place, text in enumerate(texts) if len(text.split()) > 14]


def test_a_search_loads_no_torch(index):
    script = (
        "import sys, reelseek; assert reelseek.Index(sys.argv[1]).search('a dog'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, index.path]).returncode == 0


def test_every_finite_half_widens_to_itself():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert widen(halves).tobytes() == halves.astype(np.float32).tobytes()
