"""State how large a list may be."""

MAX_BYTES = 2 << 30  # of a file, and of a Parquet file's unpacked values
MAX_RTF_BYTES = 32 << 20
MAX_WORKBOOK_BYTES = 512 << 20  # unpacked
MAX_COLUMNS = 256
MAX_ROWS = 5_000_000
MAX_CELLS = 50_000_000
MAX_SHEET_CELLS = 10_000_000  # from A1 to the last row and column that hold a value
MAX_CELL_LENGTH = 131_072  # the csv module's limit
MAX_NESTING = 32


def check_bytes(size: int, limit: int, what: str = "it") -> None:
    if size > limit:
        raise ValueError(f"{what} is larger than the limit of {limit >> 20:,} MiB; split it")


def check_unpacked(size: int, limit: int) -> None:
    check_bytes(size, limit, "unpacked, it")


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(f"it has more than the limit of {MAX_COLUMNS} columns")
    if rows > MAX_ROWS:
        raise ValueError(f"it has more than the limit of {MAX_ROWS:,} rows; split it")
    if rows * columns > MAX_CELLS:
        raise ValueError(f"it has more than the limit of {MAX_CELLS:,} cells (rows times columns); split it")
