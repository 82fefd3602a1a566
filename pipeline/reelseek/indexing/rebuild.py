"""Make every video again with other settings, beside the old tables, and switch over when none would be lost."""

from collections.abc import Mapping
from dataclasses import replace

from reelseek.database.runs import Failure
from reelseek.database.states import State
from reelseek.database.videos import VideoRow
from reelseek.indexing.passes import Content, Target, contents_from_files, contents_from_frames
from reelseek.indexing.rows import (
    as_lost,
    is_features,
    with_failure,
    with_moments,
    with_stamp,
    with_state,
    without_content,
)
from reelseek.indexing.update import Update
from reelseek.sources.entries import Entry
from reelseek.tracks.registry import PRIMARY, load_track, settings_of
from reelseek.tracks.track import PrimaryTrack, Track


def rebuild(
    update: Update, tracks: list[Track], primary: PrimaryTrack, listed: Mapping[str, Entry], drop_unreadable: bool
) -> None:
    """Build the tracks that have new settings. The states that are staged say what earlier attempts finished."""
    run, writer = update.run, update.writer
    targets = {track.name: _stage(update, track) for track in tracks}
    run.rebuilt_primary = primary
    run.commit(writer)

    stored = [row for row in writer.catalog.rows.values() if row.video_key is not None]
    reads_files = any(not target.frames_from for target in targets.values())
    from_files = contents_from_files(writer, stored, listed) if reads_files else []
    contents = {t: contents_from_frames(writer.catalog) if t.frames_from else from_files for t in targets.values()}
    needs = []
    for target, own in contents.items():
        for content in own:
            if not target.made(content):
                needs.append((content, target))
                continue
            for row in content.rows:
                run.statuses.setdefault(row.uri, "unchanged")
    others = [target for target in update.targets()[1:] if target.track.name not in targets]
    update.build([*needs, *update.gaps(others, from_files)], primary)  # in one go, so that each file is decoded once

    lost = {content: reason for content, target in needs if (reason := _loss(update, content, target))}
    if _may_switch(update, lost, drop_unreadable):
        if PRIMARY.name in targets:
            _update_rows(update, targets[PRIMARY.name], contents[targets[PRIMARY.name]], lost)
        writer.switch(targets)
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
        old = update.writer.tracks[target.track.name].states.get(content.row.key)
        if old is None or old.row_counts is None or is_features(content.row):
            return None
    if content.entry.problem or update.writer.is_dry or target.made(content):
        return content.entry.problem
    state = target.state_of(content)
    return state.failure_reason if state else None


def _may_switch(update: Update, lost: dict[Content, str], drop_unreadable: bool) -> bool:
    """Report the videos that a switch would lose, and tell whether to switch all the same."""
    run = update.run
    reasons = {row.uri: reason for content, reason in lost.items() for row in content.rows}
    run.failures |= {uri: Failure(uri, reason, searchable=True) for uri, reason in reasons.items()}
    run.report.switched = drop_unreadable or not reasons
    if not run.report.switched:
        run.report.notes.append(
            f"the index keeps its old settings, since {len(reasons)} videos could not be made again. Bring them back "
            "or `reelseek remove` them and run this again, or add --drop-unreadable; finished videos are not redone"
        )
    return run.report.switched


def _update_rows(update: Update, target: Target, contents: list[Content], lost: dict[Content, str]) -> None:
    """Give the catalog the primary track's new states. A video that was not made becomes a failure to try again."""

    def rebuilt(row: VideoRow, state: State) -> VideoRow:
        return with_moments(row, state) if target.frames_from else with_state(row, state)

    catalog, failures = update.writer.catalog, update.run.failures
    update.retry_too_long()
    for content in contents:
        state = target.made(content)
        for row in (catalog.rows[row.uri] for row in content.rows):
            if state is None and content in lost:
                catalog.put(as_lost(row, lost[content]))
                failures[row.uri] = replace(failures[row.uri], searchable=False)
                continue
            if content.is_edited:
                row = with_stamp(row, content.entry)
            if state:
                catalog.put(rebuilt(row, state))
            elif not target.frames_from:  # a dry run, which must not estimate this file a second time
                catalog.put(with_failure(row, None, None))
    for row in [row for row in catalog.former.values() if row.video_key is not None]:
        state = target.tables.states.get(row.key)
        catalog.put_former(rebuilt(row, state) if state and state.row_counts else without_content(row))
