"""Describe every table and file format, from the code that writes it. `python -m reelseek.schemas DIR` saves them."""

import json
import sys
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec
import pyarrow as pa

from reelseek.database.root import FORMAT_VERSION, Root
from reelseek.database.states import STATE_SCHEMA
from reelseek.database.videos import VIDEO_SCHEMA
from reelseek.evaluation.ablation import Ablation
from reelseek.evaluation.comparison import Comparison
from reelseek.evaluation.metrics import RANKING_METRICS, SPAN_METRICS
from reelseek.evaluation.retrieval import RetrievalEvaluation
from reelseek.export.results import Clip, Hit, Outcome, result_schema
from reelseek.grounding.batch.job import GroundReport
from reelseek.grounding.batch.journal import RunIdentity
from reelseek.grounding.scoring.evaluation import Evaluation
from reelseek.grounding.scoring.selection import Selection
from reelseek.indexing.report import Report
from reelseek.indexing.status import Status
from reelseek.indexing.verification import Verification
from reelseek.method.settings import METHODS, Method
from reelseek.tracks.columns import keyed
from reelseek.tracks.picture.explanation import Explanation
from reelseek.tracks.picture.tables import picture_schemas


def _schema(kind: Any, optional: Collection[str] = ()) -> dict[str, Any]:
    """Return the JSON Schema of a record as it is written: with every field, default or not, and no other."""
    (reference,), described = msgspec.json.schema_components([kind])
    records = {name: _closed(record["properties"]) for name, record in described.items()}
    top = records.pop(reference["$ref"].rpartition("/")[2])
    top["required"] = [name for name in top["required"] if name not in optional]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": records}


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _record(types: dict[str, Any], optional: Collection[str]) -> dict[str, Any]:
    return _schema(TypedDict("Record", types), optional)  # type: ignore[operator]


def _field_types(kind: Any) -> dict[str, Any]:
    return {field.name: field.type for field in fields(kind)}


def _table(schema: pa.Schema, note: str) -> dict[str, Any]:
    columns = [{"name": f.name, "type": str(f.type), "about": f.metadata[b"about"].decode()} for f in schema]
    return {"format_version": FORMAT_VERSION, "note": note, "columns": columns}


def _result(grounded: bool) -> dict[str, Any]:
    """Return the schema of one query's answer, with the fields of its table. Only `search --clips` adds the clips."""
    types = {"query_id": str, "query": str if grounded else str | None, "results": list[Hit], "clips": list[Clip]}
    schema, hit = _record(types, optional=["clips"]), result_schema(grounded).field("results").type.value_type
    records = schema["$defs"]
    records["Hit"]["properties"]["grounding"] = msgspec.json.schema(Outcome)  # never null where it is written
    for name, written in {"Hit": hit, "Moment": hit.field("moments").type.value_type}.items():
        records[name] = _closed({field: records[name]["properties"][field] for field in written.names})
    return schema


def generate() -> dict[str, str]:
    """Return the text of each file, by its name."""
    method = _field_types(Method) | {"base": Literal[tuple(METHODS)]}
    # The metrics stand at the top level, and those of spans only if the labels have intervals.
    evaluation = dict.fromkeys(RANKING_METRICS + SPAN_METRICS, float) | _field_types(RetrievalEvaluation)
    del evaluation["metrics"]
    files = {
        "root.schema": _schema(Root),
        "method.schema": _record(method, optional=method),
        "report.schema": _schema(Report),
        "verification.schema": _schema(Verification),
        "status.schema": _schema(Status),
        "result.schema": _result(grounded=False),
        "grounded-result.schema": _result(grounded=True),
        "ground-report.schema": _schema(GroundReport),
        "ground-run.schema": _schema(RunIdentity),
        "selection.schema": _schema(Selection),
        "grounding-evaluation.schema": _schema(Evaluation),
        "retrieval-evaluation.schema": _record(evaluation, optional=SPAN_METRICS),
        "ablation.schema": _schema(Ablation),
        "explanation.schema": _schema(Explanation),
        "comparison.schema": _schema(Comparison),
    }
    files["videos.table"] = _table(VIDEO_SCHEMA, "The user's manifest columns follow these. former_videos is alike.")
    files["states.table"] = _table(STATE_SCHEMA, "Each track has one, such as picture_states.")
    for role, schema in picture_schemas(512, "float16").items():
        files[f"{role}.table"] = _table(
            keyed(schema), "As for clip-b32. The root states each index's width and precision."
        )
    return {f"{name}.json": json.dumps(content, indent=2) + "\n" for name, content in files.items()}


if __name__ == "__main__":
    for file_name, text in generate().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
