import av
import pytest

from counting import numbers_in, write_counting
from reelseek.decoding.video import Video
from reelseek.export.transcoding import write_clip
from reelseek.sources.export_mark import is_export
from reelseek.sources.originals import Original
from reelseek.storage.files import stat_file


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A video, a clip of it under another name, a user's copy of the clip's streams and tags, and an empty file."""
    folder = tmp_path_factory.mktemp("marks")
    source = write_counting(folder / "source.mp4", 2)
    write_clip(Original(stat_file(str(source)), 2), 1, 2, str(folder / "draft"), lambda: None)
    clip = (folder / "draft").rename(folder / "renamed.mov")
    with av.open(clip) as given, av.open(folder / "edit.mp4", "w") as edit:
        edit.metadata.update(given.metadata)
        stream = edit.add_stream_from_template(given.streams.video[0])
        for packet in given.demux(video=0):
            if packet.size:
                packet.stream = stream
                edit.mux(packet)
    (folder / "empty.mp4").touch()
    return [source, clip, folder / "edit.mp4", folder / "empty.mp4"]


def test_only_the_clip_itself_is_an_export_and_it_is_a_sound_file(files):
    assert [is_export(str(file), file.stat().st_size) for file in files] == [False, True, False, False]
    assert numbers_in(str(files[1])) == list(range(25, 50))
    with Video(str(files[1])).open() as source:
        assert len(list(source.packets())) == 25 and not source.log and not source.is_truncated()
    with pytest.raises(FileNotFoundError):
        is_export(f"{files[0]}.gone", 1000)


def test_an_export_is_known_in_an_object_store(files, s3, prefix):
    found = [is_export(s3.put(f"{prefix}/{file.name}", file.read_bytes()), file.stat().st_size) for file in files]
    assert found == [False, True, False, False]
    with pytest.raises(FileNotFoundError):
        is_export(f"{prefix}/gone.mp4", 1000)
