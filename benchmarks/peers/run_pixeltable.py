"""pixeltable as its documentation shows it: a frame iterator under a CLIP embedding index.

Usage: run_pixeltable.py VIDEOS OUTPUT MODEL
"""

import os
import sys
from pathlib import Path

videos, output, model = map(Path, sys.argv[1:])
os.environ["PIXELTABLE_HOME"] = str(output / "home")

import pixeltable as pxt  # noqa: E402
from pixeltable.functions.huggingface import clip  # noqa: E402
from pixeltable.functions.video import frame_iterator  # noqa: E402

table = pxt.create_table("videos", {"video": pxt.Video})
frames = pxt.create_view("frames", table, iterator=frame_iterator(table.video, fps=1))
frames.add_embedding_index("frame", embedding=clip.using(model_id=str(model)))
table.insert({"video": str(path)} for path in sorted(videos.iterdir()))
print(frames.count())
