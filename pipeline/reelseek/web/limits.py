"""State what one server accepts. docs/serving.md lists the same figures."""

QUERY_CHARACTERS = 1000
FILTER_CHARACTERS = 1000  # of each text in a filter
COLUMN_FILTERS = 16
TOP_K = 1000
BATCH_QUERIES = 1000
BATCH_HITS = 100_000
PAGE_ROWS = 1000
TIMELINES = 100  # in a request
UPLOAD_BYTES = 32 << 20
CLIP_S = 600

# How many of each kind run at once, and how many more may wait.
SEARCHES = 2, 256
REPORTS = 1, 64  # status and explain
BATCHES = 1, 4
GROUNDINGS = 1, 4
UPLOADS = 1, 8
THUMBNAILS = 2, 128
TRANSCODES = 2, 8
DOWNLOADS = 1, 2

THUMBNAIL_CACHE_BYTES = 32 << 20
PART_CACHE_BYTES = 128 << 20
