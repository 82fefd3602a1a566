"""List the tracks, and turn them to and from what a root stores."""

from collections.abc import Iterable
from typing import Any, cast

import msgspec

from reelseek.database.root import load_stored
from reelseek.errors import NewerIndexError, UsageError
from reelseek.tracks.picture.track import PictureTrack
from reelseek.tracks.track import PrimaryTrack, Track

PRIMARY: type[PrimaryTrack] = PictureTrack
TRACKS: dict[str, type[Track]] = {track.name: track for track in [PictureTrack]}


def check_names(names: Iterable[str]) -> None:
    if unknown := sorted(set(names) - TRACKS.keys()):
        raise UsageError(f"there is no track '{unknown[0]}'; the tracks are {', '.join(TRACKS)}")


def load_track(name: str, settings: dict[str, Any]) -> Track:
    if name not in TRACKS:
        raise NewerIndexError(f"the track '{name}'")
    return load_stored(settings, TRACKS[name])


def load_primary(settings: dict[str, Any]) -> PrimaryTrack:
    return cast(PrimaryTrack, load_track(PRIMARY.name, settings))


def settings_of(track: Track) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(track))
