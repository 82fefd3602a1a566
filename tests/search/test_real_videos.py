import json

import reelseek


def test_real_videos_answer_their_queries(shared, tmp_path):
    data, index = shared / "data" / "open", reelseek.Index(tmp_path)
    assert index.add(data).indexed == 9
    labels = [json.loads(line) for line in (data / "queries.jsonl").read_text().splitlines()]
    records = index.retrieve(data / "queries.jsonl", top_k=1).to_pylist()
    right = [
        (q, r["results"][0])
        for q, r in zip(labels, records, strict=True)
        if r["results"][0]["video_id"] in q["video_ids"]
    ]
    on_time = [
        any(
            hit["moments"][0]["start_s"] < end and start < hit["moments"][0]["end_s"]
            for start, end in q["gt_intervals"]
        )
        for q, hit in right
    ]
    assert len(right) >= 0.75 * len(labels)
    assert sum(on_time) >= 0.75 * len(right)
