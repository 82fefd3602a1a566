"""Define what the API answers, as its OpenAPI document describes it."""

from datetime import datetime

from pydantic import BaseModel, Field

from reelseek.export.results import Hit, Moment


class Error(BaseModel):
    error: str


class IndexedVideo(BaseModel, frozen=True):
    id: str = Field(description="Names this file, as it was indexed, in other requests.")
    video_id: str
    uri: str
    duration_s: float
    width: int | None = Field(description="Null if the index holds only the video's features.")
    height: int | None
    recorded_at: datetime | None
    metadata: dict[str, str]


class FoundMoment(BaseModel, Moment, frozen=True):
    """Holds a moment. Its confidence comes only with `ground`."""


class FoundHit(BaseModel, Hit, frozen=True):
    """Holds a hit. The last three fields come only with `ground`."""

    moments: list[FoundMoment]


class Found(FoundHit, IndexedVideo, frozen=True):
    """Holds a hit, with what is known of its video."""


class Results(BaseModel):
    query_id: str
    query: str | None
    results: list[Found]
    image: str | None = Field(description="Stands for an upload in later requests, also after a restart.")
    commit: int = Field(description="The number of the commit that answered.")
    notes: list[str]


class ResultRecord(BaseModel):
    query_id: str
    query: str
    results: list[FoundHit]


class Batch(BaseModel):
    records: list[ResultRecord]
    commit: int
    notes: list[str]


class Videos(BaseModel):
    total: int
    videos: list[IndexedVideo]


class About(BaseModel):
    videos: int
    commit: int
    model: str | None
    columns: list[str] = Field(description="Those of your manifests, which filters can use.")
    grounding: bool = Field(description="Whether the server was started with --ground.")
    upload_bytes: int
    query_characters: int
    top_k: int


class Playing(BaseModel):
    direct: bool = Field(description="Whether browsers can usually play `media` as it is.")
    part_s: float = Field(description="Part n begins at n times this.")
    part_type: str = Field(description="The parts' type, as Media Source Extensions take it.")
