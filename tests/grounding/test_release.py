import hashlib
import json
import os
import shutil

import huggingface_hub
import pytest

from reelseek.errors import ReelseekError
from reelseek.grounding.model.loading import load_model
from reelseek.grounding.model.release import open_release
from reelseek.grounding.work import ModelSpec
from releases import seal


def test_files_are_hashed_once_until_they_change(release_copy, monkeypatch):
    hashed, file_digest, spec = [], hashlib.file_digest, ModelSpec.of(release_copy)
    monkeypatch.setattr(hashlib, "file_digest", lambda file, name: hashed.append(file.name) or file_digest(file, name))
    assert open_release(spec) == open_release(spec)
    assert len(hashed) == len(list(release_copy.iterdir())) - 1
    shard = min(release_copy.glob("model-*"))
    before = shard.stat()
    shard.write_bytes(shard.read_bytes()[:-4] + b"\1\2\3\4")
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ReelseekError, match=f"{shard.name} has the SHA-256"):
        open_release(spec)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 2}, "format_version is 2"),
        ({"base_model_revision": "abc"}, "base_model_revision is 'abc'"),
        ({"model_files": {}}, "model_files is empty"),
        ({"model_files": {"../config.json": "0"}}, "not a plain file name"),
        ({"model_files": {"gone.json": "0"}}, "gone.json is missing"),
        ({"model_files": {"config.json": "0"}}, "does not list model-0"),
        ({"step": 100}, "step is 200, and must be 100"),
        ({"head": {}}, "lacks 'weights'"),
        ({"head": 7}, "not a usable CTVG release"),
    ],
)
def test_a_wrong_manifest_is_refused(release_copy, changes, message):
    manifest = release_copy / "release.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    with pytest.raises(ReelseekError, match=message):
        open_release(ModelSpec.of(release_copy))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pooling": "last"}, "pooling is 'last'"),
        ({"semantic_roles": ["span_open"]}, "semantic_roles is"),
        ({"generator_frozen_during_training": True}, "generator_frozen_during_training is True"),
        ({"head_sha256": "0"}, "head_sha256 is '0'"),
        ({"head_updates": 0}, "head_updates is 0"),
        ({"bootstrap_step": 49}, "step is 200, and must be 199"),
        ({"head_architecture": {"input_dim": 2560, "hidden_dim": 256, "output_dim": 1, "dropout": 0.1}}, "2560 wide"),
    ],
)
def test_a_head_for_another_model_is_refused(release_copy, changes, message):
    with pytest.raises(ReelseekError, match=message):
        load_model(ModelSpec.of(seal(release_copy, **changes)))


def test_other_files_and_keys_are_allowed_but_no_adapter(release_copy):
    (seal(release_copy, training_contract={"any": 1}) / "README.md").write_text("about")
    assert open_release(ModelSpec.of(release_copy)).head_widths == (64, 256)
    (release_copy / "adapter_config.json").write_text("{}")
    with pytest.raises(ReelseekError, match="adapter_config"):
        open_release(ModelSpec.of(release_copy))


def test_a_hub_id_is_downloaded_at_one_commit_and_only_once(release, tmp_path, monkeypatch):
    commit, fetched = "c" * 40, []
    repository = tmp_path / "models--owner--tiny"

    def download(name, file, revision):
        fetched.append((name, revision))
        for folder in (repository / "refs", repository / "snapshots" / commit):
            folder.mkdir(parents=True, exist_ok=True)
        (repository / "refs" / "v1").write_text(commit)
        return shutil.copy(release / file, repository / "snapshots" / commit)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for _ in range(2):
        assert open_release(ModelSpec.of("owner/tiny", "v1")).digest == open_release(ModelSpec.of(release)).digest
    assert fetched == [("owner/tiny", "v1")] + [("owner/tiny", commit)] * (len(list(release.iterdir())) - 1)


def test_what_is_no_release_says_so(tmp_path):
    with pytest.raises(ReelseekError, match="neither a folder nor a Hub id"):
        open_release(ModelSpec.of(tmp_path / "absent"))
    with pytest.raises(ReelseekError, match=r"release\.json"):
        open_release(ModelSpec.of(tmp_path))
