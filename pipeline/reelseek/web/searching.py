"""The routes that read the index."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi import Query as InAddress

from reelseek.database.status import Status
from reelseek.errors import BadVideoError, UsageError
from reelseek.evaluation.explanation import Curve, Explanation
from reelseek.search.images import image_model
from reelseek.search.service import Grounding, SearchService
from reelseek.web import limits
from reelseek.web.answers import About, Batch, Results, Video, Videos
from reelseek.web.decoder_tasks import read_upload
from reelseek.web.forms import BatchForm, Page, Query, Scope, SearchForm, TimelinesForm
from reelseek.web.queues import WorkQueues
from reelseek.web.view import View

_UPLOAD = {
    "requestBody": {"required": True, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
}


def search_routes(service: SearchService, queues: WorkQueues, grounding: Grounding | None) -> APIRouter:
    routes, view = APIRouter(), partial(View, service)

    @routes.get("/search", response_model=Results, response_model_exclude_unset=True)
    async def search(request: Request, form: Annotated[SearchForm, InAddress()]) -> Any:
        """The best videos and moments for a sentence, an uploaded image, or a frame of an indexed video."""
        if not form.ground:
            return await queues.searches.run(request, lambda: view().search(form, form))
        if grounding is None:
            raise UsageError("this server has no grounding model; start it with --ground MODEL")
        judging = replace(grounding, threshold=form.threshold)
        return await queues.groundings.run(request, lambda: view().search(form, form, judging))

    @routes.post("/search", response_model=Results, response_model_exclude_unset=True, openapi_extra=_UPLOAD)
    async def search_by_image(request: Request, scope: Annotated[Scope, InAddress()]) -> Any:
        """The same for the image file that is the request's body."""

        def work() -> dict[str, Any]:
            seen = view()
            try:
                pixels = queues.uploads.decode(partial(read_upload, content, image_model(seen.root.settings).framing))
            except BadVideoError as error:
                raise UsageError(str(error)) from error
            return seen.search(Query(image=seen.image_code(pixels)), scope)

        with queues.uploads.place():
            content = await request.body()
            return await queues.uploads.run(request, work, placed=True)

    @routes.post("/retrieve", response_model=Batch)
    async def retrieve(request: Request, form: BatchForm) -> Any:
        """One result record per sentence, in order."""
        return await queues.batches.run(request, lambda: view().retrieve(form))

    @routes.get("/timelines")
    async def timelines(request: Request, form: Annotated[TimelinesForm, InAddress()]) -> dict[str, Curve]:
        """By id, how well a query matches along each video."""
        return await queues.searches.run(request, lambda: view().timelines(form, form.video))

    @routes.get("/about", response_model=About)
    async def about(request: Request) -> Any:
        """What a client needs to know before it asks."""
        seen = await queues.searches.run(request, view)
        return About(
            videos=len(seen.videos),
            commit=seen.root.number,
            model=seen.root.settings.model,
            columns=seen.columns,
            grounding=grounding is not None,
            upload_bytes=limits.UPLOAD_BYTES,
            query_characters=limits.QUERY_CHARACTERS,
            top_k=limits.TOP_K,
        )

    @routes.get("/status")
    async def status(request: Request, page: Annotated[Page, InAddress()]) -> Status:
        """As `reelseek status`, with one page of the failures."""
        return await queues.reports.run(request, lambda: view().status(page))

    @routes.get("/videos", response_model=Videos)
    async def videos(request: Request, page: Annotated[Page, InAddress()]) -> Any:
        """One page of the searchable videos, by video_id."""
        return await queues.searches.run(request, lambda: view().page(page))

    @routes.get("/videos/{id}", response_model=Video)
    async def video(request: Request, id: str) -> Any:
        seen = await queues.searches.run(request, view)
        return seen.described(seen.video(id))

    @routes.get("/videos/{id}/explain")
    async def explain(request: Request, id: str, query: Annotated[Query, InAddress()]) -> Explanation:
        """As `reelseek explain --json`."""
        return await queues.reports.run(request, lambda: view().explain(query, id))

    return routes
