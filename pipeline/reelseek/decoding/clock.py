"""Repair packets' timestamps, so that they tell the time that a player shows."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Any, TypeAlias

import av
from av.index import IndexEntries

Packet: TypeAlias = "av.Packet[Any]"

JUMP_S = 1.0
AVI_CHUNK_HEADER = 8


def timestamp(packet: Packet) -> int | None:
    """Return the tick at which the packet is shown or, failing that, decoded."""
    return packet.dts if packet.pts is None else packet.pts


def _shift(packet: Packet, ticks: int) -> None:
    if ticks and packet.pts is not None:
        packet.pts += ticks
    if ticks and packet.dts is not None:
        packet.dts += ticks


def continuous(
    packets: Iterator[Packet], tick_s: float, latest: float, on_join: Callable[[], None]
) -> Iterator[Packet]:
    """Run the clock on where recordings are joined end to end. A gap is real unless it ends after tick `latest`."""
    shift, previous, reached, jump = 0, None, 0, JUMP_S / tick_s
    for packet, following in pairwise(chain(packets, [None])):
        assert packet is not None
        if (stamp := packet.dts) is not None and previous is not None and abs(stamp - previous) > jump:
            after = stamp if following is None or following.dts is None else following.dts
            if abs(after - previous) <= jump:  # one wild timestamp, after which the clock comes back
                packet.pts = packet.dts = stamp = None
            elif stamp < previous or stamp > latest:
                shift = reached - (stamp if packet.pts is None else packet.pts)
                on_join()
        previous = previous if stamp is None else stamp
        _shift(packet, shift)
        if (shown := timestamp(packet)) is not None:
            reached = max(reached, shown + (packet.duration or 1))
        yield packet


def by_avi_index(packets: Iterator[Packet], entries: IndexEntries, on_loss: Callable[[], None]) -> Iterator[Packet]:
    """Time AVI packets by the file's index. FFmpeg counts them, so all after a hole would come early."""
    shift = 0
    for packet in packets:
        position = (packet.pos or 0) - AVI_CHUNK_HEADER
        at = bisect_left(entries, position, key=lambda entry: entry.pos)
        listed = at < len(entries) and entries[at].pos == position
        if listed and packet.dts is not None and entries[at].timestamp > packet.dts + shift:
            shift = entries[at].timestamp - packet.dts
            on_loss()
        _shift(packet, shift)
        yield packet
