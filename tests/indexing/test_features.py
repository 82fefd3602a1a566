import numpy as np
import pytest

import reelseek
from footage import scenes, write_hdf5
from probes import counts, searchable, snapshot
from reelseek import ReelseekError


@pytest.fixture
def empty(tmp_path):
    return reelseek.Index(tmp_path / "index")


def test_features_of_any_width_are_searched_by_vector(empty, tmp_path):
    arrays = {"one": scenes(1, 40, 7), "group/two #2": scenes(2, 30, 7)}
    arrays["group/two #2"][10:20] = target = np.eye(7)[0]
    empty.add(features=write_hdf5(tmp_path / "f.h5", arrays, fps=2.0))
    best = empty.search(target)[0]
    assert (best.video_id, best.moments[0].start_s, best.moments[0].end_s) == ("group/two #2", 4.75, 9.75)
    stored = {len(vectors): vectors for _, _, vectors in snapshot(empty).frames([0, 1])}
    np.testing.assert_array_equal(stored[40], arrays["one"])
    with pytest.raises(ReelseekError, match="no named model"):
        empty.search("a dog")
    with pytest.raises(ReelseekError, match="are 3 wide, but the index's are 7"):
        empty.search([1, 2, 3])


def test_a_rewritten_file_costs_only_what_differs(empty, tmp_path):
    file = write_hdf5(tmp_path / "f.h5", {name: scenes(seed, 20) for seed, name in enumerate("abcd")})
    empty.add(features=file)
    write_hdf5(file, {"a": scenes(0, 20), "b": scenes(9, 25), "renamed": scenes(2, 20)})
    assert counts(empty.add(features=file)) == {"indexed": 1, "unchanged": 2, "moved": 1, "removed": 1}
    file.write_bytes(b"half written")
    assert counts(empty.add(features=file)) == {"failed": 1}
    assert searchable(empty) == ["f.h5#a", "f.h5#b", "f.h5#renamed"]
    write_hdf5(file, {"a": scenes(0, 20), "b": scenes(9, 25), "renamed": scenes(2, 20)})
    assert counts(empty.add(features=file)) == {"unchanged": 3}
    assert empty.status().failures == []


def test_a_folder_of_arrays_with_bad_ones(empty, tmp_path):
    (folder := tmp_path / "features").mkdir()
    np.save(folder / "half.npy", scenes(0, 20).astype(np.float16))
    np.save(folder / "single.npy", scenes(1, 1)[0])
    np.savez(folder / "named.npz", clip=scenes(2, 20), times=np.arange(20))
    np.savez(folder / "many.npz", x=scenes(3, 20), y=scenes(4, 20))
    bad = {
        "a_narrow": (scenes(5, 20, 8), "8 wide, and the index's are 16"),
        "nan": (scenes(6, 20) * np.nan, "NaN"),
        "none": (np.zeros((0, 16)), "expected numbers shaped"),
        "pickled": (np.array([{}], object), "not a readable feature file"),
    }
    for name, (array, _) in bad.items():
        np.save(folder / f"{name}.npy", array)
    report = empty.add(features=folder)
    assert searchable(empty) == ["half.npy", "many.npz#x", "many.npz#y", "named.npz", "single.npy"]
    assert all(reason in failure.reason for failure, (_, reason) in zip(report.failures, bad.values(), strict=True))


def test_naming_the_model_later_allows_text(empty, tmp_path, tiny_model):
    file = write_hdf5(tmp_path / "f.h5", {"a": scenes(0, 20, 32)})
    empty.add(features=file)
    assert counts(empty.add(features=file, model=tiny_model)) == {"unchanged": 1}
    assert [hit.video_id for hit in empty.search("a dog")] == ["a"]


def test_vectors_from_another_model_are_refused(empty, tmp_path):
    with pytest.raises(ReelseekError, match="clip-b32 gives vectors 512 wide, but the features are 16"):
        empty.add(features=write_hdf5(tmp_path / "f.h5", {"a": scenes(0, 20)}), model="clip-b32")
    empty.add(features=write_hdf5(tmp_path / "f.h5", {"a": scenes(0, 20, 768)}, backbone="clip-l14"), method="paper")
    with pytest.raises(ReelseekError, match="come from model siglip-b16, but the index was built with clip-l14"):
        empty.retrieve(write_hdf5(tmp_path / "q.h5", {"q": np.ones(768)}, backbone="siglip-b16"))


def test_a_moment_is_found_in_a_video_of_many_windows(empty, tmp_path):
    frames = scenes(0, 3000, 64)
    frames[2000:2005] = target = np.eye(64)[0]
    empty.add(features=write_hdf5(tmp_path / "f.h5", {"long": frames, "short": scenes(1, 30, 64)}))
    best = empty.search(target)[0]
    assert (best.video_id, best.moments[0].start_s, best.moments[0].end_s) == ("long", 1999.5, 2004.5)
    assert empty.status().moments == 3030


@pytest.mark.filterwarnings("ignore")
def test_no_damage_to_a_feature_file_ends_the_job(empty, tmp_path):
    rng, frames = np.random.default_rng(0), scenes(0, 3)
    np.save(tmp_path / "sound.npy", frames)
    np.savez(tmp_path / "sound.npz", x=frames, y=frames)
    write_hdf5(tmp_path / "sound.h5", {"x": frames, "y": frames})
    write_hdf5(tmp_path / "latin.h5", {b"caf\xe9": frames})
    for sound in sorted(tmp_path.glob("sound.*")):
        for number in range(40):
            data = np.frombuffer(sound.read_bytes(), np.uint8).copy()
            data[rng.integers(0, min(len(data), 900), 12)] = rng.integers(0, 256, 12)
            data.tofile(sound.with_stem(f"damaged{number}"))
    assert empty.add(features=tmp_path).failed > 40
    assert {"sound.npy", "sound.npz#x", "sound.h5#y"} <= set(searchable(empty))
