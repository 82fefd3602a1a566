import av
import pytest
from PIL import Image

import reelseek
from footage import scenes, write_hdf5
from probes import run, run_json


@pytest.fixture
def picture(videos, tmp_path):
    with av.open(str(videos / "b.mp4")) as video:
        list(video.decode(video=0))[20].to_image().save(tmp_path / "frame.png")
    return tmp_path / "frame.png"


def test_a_frame_finds_its_video_however_it_is_given(index, picture, conforms):
    hits = index.search(image=picture)
    assert hits[0].video_id == "b" and hits[0].moments[0].start_s <= 2 < hits[0].moments[0].end_s
    assert hits == index.search(image=picture.read_bytes()) == index.search(image=Image.open(picture))
    assert {hit.weak for hit in hits} == {None} and None not in {hit.weak for hit in index.search("a dog")}
    assert [hit.video_id for hit in index.search(image=picture, where="duration_s > 4.5")] == ["c"]
    conforms(record := run_json("search", "--image", picture, "--index", index.path), "result")
    assert record["query"] is None
    assert [hit["score"] for hit in record["results"]] == pytest.approx([hit.score for hit in hits], abs=1e-5)


def test_wrong_image_queries_are_refused(index, picture, videos, tmp_path):
    for options, message in (
        ({"query": "a dog", "image": picture}, "not both"),
        ({"image": tmp_path / "none.png"}, "none.png: No such file"),
        ({"image": videos / "a.mp4"}, "a.mp4: not an image"),
        ({"image": 3}, "must be a path"),
        ({"image": picture, "ground": "a-model"}, "grounding needs the queries' text"),
    ):
        with pytest.raises(reelseek.ReelseekError, match=message):
            index.search(**options)
    (bare := reelseek.Index(tmp_path / "bare")).add(features=write_hdf5(tmp_path / "f.h5", {"v": scenes(0, 9)}))
    with pytest.raises(reelseek.ReelseekError, match="cannot read an image"):
        bare.search(image=picture)
    assert run("search", "--index", index.path).returncode == 2


def test_a_text_search_imports_nothing_for_images_clips_or_the_page(index):
    result = run("search", "a dog", "--index", index.path, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "reelseek.api" in imported
    assert not imported & {"av", "PIL", "pillow_heif", "fastapi", "uvicorn", "pydantic"}
