"""List the headings that several kinds of list share, each in order of preference."""

FILE = (
    *("uri", "video_path", "full_name", "full_path", "file_path", "source_file", "path"),
    *("file", "file_name", "video_file", "video", "url"),
)
QUERY = ("query", "queries", "desc", "caption", "sentence", "text", "description")  # `desc` is TVR's
QUERY_ID = ("query_id", "desc_id", "qid", "id")
