"""Define what a request may hold. Filters are plain values, which become a condition only here."""

from datetime import date
from typing import Annotated

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from reelseek.database.videos import BUILT_IN
from reelseek.errors import UsageError
from reelseek.search.filters import quoted
from reelseek.web import limits

Sentence = Annotated[str, Field(max_length=limits.QUERY_CHARACTERS)]
Text = Annotated[str, Field(max_length=limits.FILTER_CHARACTERS, pattern=r"^[^\x00]*$")]
Seconds = Annotated[float, Field(ge=0, le=1e9)]


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not pass for none


class Query(Form):
    """Holds one of `q`, `image` and `like`."""

    q: Sentence | None = Field(default=None, description="A sentence.")
    image: str | None = Field(
        default=None, max_length=8192, description="The `image` of an earlier answer to an upload."
    )
    like: str | None = Field(default=None, max_length=64, description="A video's `id`, to search with its frame `at`.")
    at: Seconds = 0


class Scope(Form):
    top_k: int = Field(default=10, ge=1, le=limits.TOP_K)
    exact: bool = Field(default=False, description="Score every moment in full, with no shortcut.")
    name: Text = Field(default="", description="Text that the path or video_id contains, in any case.")
    min_duration_s: Seconds | None = None
    max_duration_s: Seconds | None = None
    min_height: int | None = Field(default=None, ge=0, le=1 << 20)
    recorded_from: date | None = None
    recorded_to: date | None = Field(default=None, description="The last day that counts, in UTC.")
    column: list[Text] = Field(default=[], max_length=limits.COLUMN_FILTERS, description="A column of your manifests.")
    value: list[Text] = Field(
        default=[], max_length=limits.COLUMN_FILTERS, description="What each `column` must equal."
    )

    def where(self, schema: pa.Schema) -> str | None:
        """Return the SQL condition for a videos table of this schema."""
        if len(self.column) != len(self.value):
            raise UsageError("give one `value` for each `column`")
        bounds = {
            "duration_s >=": self.min_duration_s,
            "duration_s <=": self.max_duration_s,
            "height >=": self.min_height,
            "CAST(recorded_at AS DATE) >=": self.recorded_from and quoted(self.recorded_from.isoformat()),
            "CAST(recorded_at AS DATE) <=": self.recorded_to and quoted(self.recorded_to.isoformat()),
        }
        terms = [f"{test} {bound}" for test, bound in bounds.items() if bound is not None]
        terms += [_equals(schema, *pair) for pair in zip(self.column, self.value, strict=True)]
        if self.name:
            sought = f"lower({quoted(self.name)})"
            terms.append(f"(contains(lower(uri), {sought}) OR contains(lower(video_id), {sought}))")
        return " AND ".join(terms) or None


class SearchForm(Scope, Query):
    ground: bool = Field(default=False, description="Let the server's grounding model judge the best videos.")
    threshold: float = Field(default=0, ge=0, le=1, description="The least confidence, with `ground`.")


class BatchForm(Scope):
    queries: list[Sentence] = Field(min_length=1, max_length=limits.BATCH_QUERIES)


class TimelinesForm(Query):
    video: list[str] = Field(min_length=1, max_length=limits.TIMELINES, description="The videos' ids.")


class Page(Form):
    offset: int = Field(default=0, ge=0, le=1 << 40)
    limit: int = Field(default=50, ge=0, le=limits.PAGE_ROWS)


def own_columns(schema: pa.Schema) -> list[str]:
    return schema.names[len(BUILT_IN) :]


def _equals(schema: pa.Schema, column: str, value: str) -> str:
    if column not in own_columns(schema):
        raise UsageError(f"the index has no column '{column}' from a manifest")
    try:
        typed = pa.scalar(value).cast(kind := schema.field(column).type).as_py()
    except pa.ArrowInvalid:
        raise UsageError(f"column '{column}' holds {kind}, and '{value}' is not that") from None
    return quoted(column, '"') + " = " + quoted(str(typed))
