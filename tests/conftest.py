import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_configure(config):
    """Keep the tests away from the user's cache and token. Only the downloaded models are shared."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    os.environ.setdefault("HF_HOME", str(Path(cache, "huggingface")))
    private = tempfile.TemporaryDirectory(prefix="reelseek-tests-")
    config.add_cleanup(private.cleanup)
    os.environ.update(XDG_CACHE_HOME=f"{private.name}/cache", XDG_STATE_HOME=f"{private.name}/state")
    os.environ.pop("REELSEEK_TOKEN", None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A folder's tests share costly fixtures, such as a Ray cluster, so one process runs them all."""
    if config.pluginmanager.hasplugin("xdist"):
        for item in items:
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


def _lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        _lacking("the test data in ../shared")
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A real CLIP with random weights, small enough for tests that are about bookkeeping and not meaning."""
    from footage import save_random_clip

    return save_random_clip(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def _clips(tmp_path_factory):
    from footage import write_video

    folder = tmp_path_factory.mktemp("clips")
    for seed, name in enumerate("abc"):
        write_video(folder / f"{name}.mp4", seconds=3 + seed, seed=seed)
    return folder


@pytest.fixture
def videos(_clips, tmp_path):
    """A folder of a.mp4, b.mp4 and c.mp4: 3, 4 and 5 seconds long."""
    return shutil.copytree(_clips, tmp_path / "videos")


@pytest.fixture
def index(tmp_path, videos, tiny_model):
    """An index of `videos`."""
    import reelseek

    index = reelseek.Index(tmp_path / "index")
    assert index.add(videos, model=tiny_model).indexed == 3
    return index


@pytest.fixture(scope="session")
def conforms():
    import jsonschema

    def check(value, name):
        schema = Path(__file__).parents[1] / "schemas" / f"{name}.schema.json"
        jsonschema.validate(value, json.loads(schema.read_text()))

    return check


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    from s3server import S3Server

    if not shutil.which("weed"):
        _lacking("SeaweedFS: run `make tools`")
    server = S3Server(tmp_path_factory.mktemp("s3"))
    server.start()
    with patch.dict(os.environ, server.environment):
        yield server
    server.stop()


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or _lacking("Chromium on the PATH")


@pytest.fixture
def prefix(s3, tmp_path):
    """A place of this test's own in the S3 server."""
    return f"s3://bucket/{tmp_path.name}"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A tiny real Qwen3-VL, taught the answers in `releases.LESSONS`."""
    from releases import save_tiny_release

    return save_tiny_release(tmp_path_factory.mktemp("release"))
