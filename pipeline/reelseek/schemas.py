"""Describe every table and file format, from the code that writes it. `python -m reelseek.schemas DIR` saves them."""

import json
import sys
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

import pyarrow as pa

from reelseek.database.root import FORMAT_VERSION, Root
from reelseek.database.status import Status
from reelseek.database.videos import VIDEO_SCHEMA
from reelseek.evaluation.ablation import Ablation
from reelseek.evaluation.comparison import Comparison
from reelseek.evaluation.explanation import Explanation
from reelseek.evaluation.metrics import RANKING_METRICS, SPAN_METRICS
from reelseek.evaluation.retrieval import RetrievalEvaluation
from reelseek.grounding.batch.job import GroundReport
from reelseek.grounding.batch.journal import RunIdentity
from reelseek.grounding.results import GroundedHit
from reelseek.grounding.scoring.evaluation import Evaluation
from reelseek.grounding.scoring.selection import Selection
from reelseek.indexing.report import Report
from reelseek.indexing.verification import Verification
from reelseek.method.settings import METHODS, Method
from reelseek.search.results import Clip, Hit
from reelseek.tracks.picture.tables import vector_schemas

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    described = {name: _json_type(kind) for name, kind in properties.items()}
    return {"type": "object", "properties": described, "required": list(described), "additionalProperties": False}


def _json_type(kind: Any) -> dict[str, Any]:
    origin, inner = get_origin(kind), get_args(kind)
    if is_dataclass(kind):
        return _object({field.name: field.type for field in fields(kind)})
    if origin is UnionType:
        return {"anyOf": [_json_type(choice) for choice in inner]}
    if origin is Literal:
        return {"enum": list(inner)}
    if origin in (list, Sequence):
        return {"type": "array", "items": _json_type(inner[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": _json_type(inner[1])}
    return {"type": _SCALARS[kind]}


def _table(schema: pa.Schema, note: str) -> dict[str, Any]:
    columns = [{"name": f.name, "type": str(f.type), "about": f.metadata[b"about"].decode()} for f in schema]
    return {"format_version": FORMAT_VERSION, "note": note, "columns": columns}


def _result(query: Any, results: Any) -> dict[str, Any]:
    """Only `search --clips` adds the clips."""
    always = {"query_id": str, "query": query, "results": results}
    return _object(always | {"clips": list[Clip]}) | {"required": list(always)}


def _retrieval_evaluation() -> dict[str, Any]:
    """The metrics stand at the top level, and those of spans only if the labels have intervals."""
    rest = {field.name: field.type for field in fields(RetrievalEvaluation) if field.name != "metrics"}
    return _object(dict.fromkeys(RANKING_METRICS + SPAN_METRICS, float) | rest) | {
        "required": [*RANKING_METRICS, *rest]
    }


def generate() -> dict[str, str]:
    """File names and their text."""
    method: dict[str, Any] = _json_type(Method) | {"required": []}
    method["properties"]["base"] = {"enum": list(METHODS)}
    files = {
        "root.schema": _json_type(Root),
        "method.schema": method,
        "report.schema": _json_type(Report),
        "verification.schema": _json_type(Verification),
        "status.schema": _json_type(Status),
        "result.schema": _result(str | None, list[Hit]),
        "grounded-result.schema": _result(str, list[GroundedHit]),
        "ground-report.schema": _json_type(GroundReport),
        "ground-run.schema": _json_type(RunIdentity),
        "selection.schema": _json_type(Selection),
        "grounding-evaluation.schema": _json_type(Evaluation),
        "retrieval-evaluation.schema": _retrieval_evaluation(),
        "ablation.schema": _json_type(Ablation),
        "explanation.schema": _json_type(Explanation),
        "comparison.schema": _json_type(Comparison),
    }
    files = {name: _DRAFT | schema for name, schema in files.items()}
    files["videos.table"] = _table(VIDEO_SCHEMA, "The user's manifest columns follow these.")
    for role, schema in vector_schemas(512, "float16").items():
        files[f"{role}.table"] = _table(schema, "As for clip-b32. The root states each index's width and precision.")
    return {f"{name}.json": json.dumps(content, indent=2) + "\n" for name, content in files.items()}


if __name__ == "__main__":
    for file_name, text in generate().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
