"""Give an MP4 file's pictures an odd width or height.

H.264 itself allows odd sides only with full-size chroma, which many browsers and phones cannot play. So the pictures
are padded to even sides, and the container states their true size, to which FFmpeg's decoder crops them.
"""

import mmap
import struct

ONE_DESCRIPTION = b"stsd" + struct.pack(">II", 0, 1)  # the box's type, its version and flags, and its count
SIZE_IN_DESCRIPTION = 32  # bytes into a VisualSampleEntry of ISO/IEC 14496-12


def state_size(path: str, width: int, height: int) -> None:
    """Set the size of the first track, in a finished file whose header comes before its media."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        header = content.find(b"tkhd") - 4  # a box starts with its length; this one ends with the size, in 16.16 bits
        (length,) = struct.unpack_from(">I", content, header)
        struct.pack_into(">II", content, header + length - 8, width << 16, height << 16)
        description = content.find(ONE_DESCRIPTION) + len(ONE_DESCRIPTION)
        struct.pack_into(">HH", content, description + SIZE_IN_DESCRIPTION, width, height)
