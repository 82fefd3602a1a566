"""Read the lists that users keep (text, CSV, workbooks, JSON, Parquet) as tables of records."""

from reelseek.tabular.reader import TABLE_SUFFIXES, TEXT_SUFFIXES, read_table
from reelseek.tabular.table import Record, Table, column_name

__all__ = ["TABLE_SUFFIXES", "TEXT_SUFFIXES", "Record", "Table", "column_name", "read_table"]
