"""Explain the picture track's match between a query and one video."""

from reelseek.export.results import to_hits
from reelseek.search.filters import one_of
from reelseek.search.searcher import Searcher, Warn, warn_in_python
from reelseek.search.service import SearchService
from reelseek.tracks.picture.explanation import Explanation, Span, explain_match
from reelseek.tracks.search import Queries, SearchOptions


def explain(
    service: SearchService, searcher: Searcher, query: Queries, uri: str | None, warn: Warn = warn_in_python
) -> Explanation:
    """Return the numbers behind the match with the video at `uri`, or else with the top hit."""
    options = SearchOptions(top_k=1, where=uri and one_of("uri", [uri]), tracks=("picture",), exact=True)
    (batch,) = service.answer(searcher, query, options, warn=warn)
    (hit,) = to_hits(batch["results"][0])
    spans = [Span(moment.start_s, moment.end_s, moment.score) for moment in hit.moments]
    return explain_match(searcher.picture, query, searcher.rows_by_uri([hit.uri])[hit.uri], hit.score, spans)
