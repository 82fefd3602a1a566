"""Read an index through its documented Lance tables, as a user's own program would."""

import lance
import numpy as np

import reelseek


def open_tables(folder):
    """Return the index's tables by their roles, such as "frames"."""
    names = reelseek.Index(folder).status().tables
    return {role: lance.dataset(f"{folder}/{name}.lance") for role, name in names.items()}


def video_ids(tables):
    """Return each video's id by its key."""
    videos = tables["videos"].to_table(["video_key", "video_id"], filter="video_key IS NOT NULL")
    return dict(zip(videos["video_key"].to_pylist(), videos["video_id"].to_pylist(), strict=True))


def matrix(vectors):
    """Return an Arrow array of vectors as a float32 matrix."""
    return vectors.flatten().to_numpy().reshape(len(vectors), -1).astype(np.float32)


def read_frames(folder):
    """Return each video's frame vectors by its id."""
    tables = open_tables(folder)
    frames = tables["frames"].to_table(["video_key", "vectors"])
    by_key = dict(zip(frames["video_key"].to_pylist(), frames["vectors"], strict=True))
    return {name: matrix(by_key[key].values) for key, name in video_ids(tables).items()}


def read_moments(folder):
    """Return each moment's video id, and the moments' vectors, of an index that has never lost a video."""
    tables = open_tables(folder)
    names, moments = video_ids(tables), tables["moments"].to_table(["video_key", "vector"])
    owners = np.array([names[key] for key in moments["video_key"].to_pylist()])
    return owners, matrix(moments["vector"].combine_chunks())
