"""Make every video again with other settings, beside the old tables, and switch over when none would be lost."""

from dataclasses import replace

from reelseek.database.runs import Failure
from reelseek.indexing.passes import Content, Target, list_contents
from reelseek.indexing.rows import as_lost, is_features, with_moments, with_stamp, with_state, without_content
from reelseek.indexing.update import Update
from reelseek.sources.entries import Entry
from reelseek.tracks.registry import PRIMARY, load_track, settings_of
from reelseek.tracks.track import PrimaryTrack, Track


def rebuild(
    update: Update, tracks: list[Track], primary: PrimaryTrack, listed: dict[str, Entry], drop_unreadable: bool
) -> None:
    """Build the tracks that have new settings. The states that are staged say what earlier attempts finished."""
    run, writer = update.run, update.writer
    targets = [_stage(update, track) for track in tracks]
    run.commit(writer)
    from_files, from_frames = (
        list_contents(writer, files, lambda _: True) if any(bool(t.frames_from) == stored for t in targets) else []
        for files, stored in ((listed, False), (None, True))
    )
    pairs = [(content, target) for target in targets for content in (from_frames if target.frames_from else from_files)]
    needs = [(content, target) for content, target in pairs if not target.made(content)]
    for content in {content for content, _ in pairs} - {content for content, _ in needs}:
        run.statuses = dict.fromkeys((row.uri for row in content.rows), "unchanged") | run.statuses
    others = [target for target in update.targets()[1:] if target.track.name not in writer.staged]
    update.build(needs + list(update.gaps(others, from_files)), primary)

    lost = {content: reason for content, target in needs if (reason := _loss(update, content, target))}
    failures = {
        row.uri: Failure(row.uri, why, searchable=True) for content, why in lost.items() for row in content.rows
    }
    run.failures |= failures
    run.report.switched = drop_unreadable or not failures
    if not run.report.switched:
        run.report.notes.append(
            f"the index keeps its old settings, since {len(failures)} videos could not be made again. Bring them back "
            "or `reelseek remove` them and run this again, or add --drop-unreadable; finished videos are not redone"
        )
        return
    if targets[0].track.name == PRIMARY.name:
        _update_rows(update, targets[0], from_frames if targets[0].frames_from else from_files, lost)
    writer.switch()
    run.commit(writer)


def _stage(update: Update, track: Track) -> Target:
    """Go on with the track's unfinished rebuild if it has these settings, and otherwise start one."""
    writer, live = update.writer, update.writer.tracks[track.name]
    has_frames = track.reusable(load_track(track.name, live.settings)) == "frames"
    staged = writer.staged.get(track.name)
    if staged is None or staged.settings != settings_of(track):
        roles = [role for role in track.tables if not (has_frames and role == track.frames_table)]
        staged = writer.new_track(track.name, settings_of(track), roles, staged=True)
    return Target(track, staged, is_staged=True, frames_from=live.stored if has_frames else None)


def _loss(update: Update, content: Content, target: Target) -> str | None:
    """Say why a video that the track has now would be lost by a switch."""
    if target.track.name != PRIMARY.name:
        old = update.writer.tracks[target.track.name].states.get(content.row.video_key or 0)
        if old is None or old.row_counts is None or is_features(content.row):
            return None
    state = None if update.writer.is_dry or target.made(content) else target.state_of(content)
    return content.entry.problem or (state.failure_reason if state else None)


def _update_rows(update: Update, target: Target, contents: list[Content], lost: dict[Content, str]) -> None:
    """Give the catalog the primary track's new states. A video that was not made becomes a failure to try again."""
    catalog, failures = update.writer.catalog, update.run.failures
    update.retry_too_long()
    for content in contents:
        state = target.made(content)
        for row in content.rows:
            if state and target.frames_from:
                catalog.put(with_moments(row, state))
            elif state:
                catalog.put(with_state(with_stamp(row, content.entry) if content.is_edited else row, state))
            elif content in lost:
                catalog.put(as_lost(row, lost[content]))
                failures[row.uri] = replace(failures[row.uri], searchable=False)
    for row in [row for row in catalog.former.values() if row.video_key is not None]:
        state = target.tables.states.get(row.video_key or 0)
        catalog.put_former(with_moments(row, state) if state and state.row_counts else without_content(row))
