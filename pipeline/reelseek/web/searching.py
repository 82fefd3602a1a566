"""Define the routes that read the index."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Request
from fastapi import Query as InAddress

from reelseek.errors import BadVideoError, UsageError
from reelseek.indexing.status import Status
from reelseek.search.images import image_model
from reelseek.search.service import SearchService
from reelseek.tracks.picture.explanation import Curve, Explanation
from reelseek.tracks.search import SearchOptions
from reelseek.web import limits
from reelseek.web.answers import About, Batch, IndexedVideo, Results, Videos
from reelseek.web.decoder_tasks import read_upload
from reelseek.web.forms import BatchForm, Page, Query, Scope, SearchForm, TimelinesForm
from reelseek.web.queues import WorkQueues
from reelseek.web.view import View

_UPLOAD = {
    "requestBody": {"required": True, "content": {"image/*": {"schema": {"type": "string", "format": "binary"}}}}
}


def search_routes(service: SearchService, queues: WorkQueues, grounding: SearchOptions) -> APIRouter:
    routes, view = APIRouter(), partial(View, service)

    @routes.get("/search", response_model=Results, response_model_exclude_unset=True)
    async def search(request: Request, form: Annotated[SearchForm, InAddress()]) -> Any:
        """Find the best videos and moments for a sentence, an uploaded image, or a frame of an indexed video."""
        if not form.ground:
            return await queues.searches.run(request, lambda: view().search(form, form))
        if grounding.ground is None:
            raise UsageError("this server has no grounding model; start it with --ground MODEL")
        options = replace(grounding, threshold=form.threshold)
        return await queues.groundings.run(request, lambda: view().search(form, form, options))

    @routes.post("/search", response_model=Results, response_model_exclude_unset=True, openapi_extra=_UPLOAD)
    async def search_by_image(request: Request, scope: Annotated[Scope, InAddress()]) -> Any:
        """Do the same for the image file that is the request's body."""

        def work() -> dict[str, Any]:
            current = view()
            try:
                pixels = queues.uploads.decode(partial(read_upload, content, image_model(current.settings).framing))
            except BadVideoError as error:
                raise UsageError(str(error)) from error
            return current.search(Query(image=current.image_code(pixels)), scope)

        with queues.uploads.slot():
            content = await request.body()
            return await queues.uploads.run(request, work, has_slot=True)

    @routes.post("/retrieve", response_model=Batch, response_model_exclude_unset=True)
    async def retrieve(request: Request, form: BatchForm) -> Any:
        """Return one result record per sentence, in order."""
        return await queues.batches.run(request, lambda: view().retrieve(form))

    @routes.get("/timelines")
    async def timelines(request: Request, form: Annotated[TimelinesForm, InAddress()]) -> dict[str, Curve]:
        """Return, by id, how well a query matches along each video."""
        return await queues.searches.run(request, lambda: view().timelines(form, form.video))

    @routes.get("/about", response_model=About)
    async def about(request: Request) -> Any:
        """Return what a client needs to know before it asks."""
        current = await queues.searches.run(request, view)
        return About(
            videos=len(current.videos),
            commit=current.commit,
            model=current.settings.model,
            columns=current.columns,
            grounding=grounding.ground is not None,
            upload_bytes=limits.UPLOAD_BYTES,
            query_characters=limits.QUERY_CHARACTERS,
            top_k=limits.TOP_K,
        )

    @routes.get("/status")
    async def status(request: Request, page: Annotated[Page, InAddress()]) -> Status:
        """Return what `reelseek status` does, with one page of the failures."""
        return await queues.reports.run(request, lambda: view().status(page))

    @routes.get("/videos", response_model=Videos)
    async def videos(request: Request, page: Annotated[Page, InAddress()]) -> Any:
        """Return one page of the searchable videos, by video_id."""
        return await queues.searches.run(request, lambda: view().page(page))

    @routes.get("/videos/{id}", response_model=IndexedVideo)
    async def video(request: Request, id: str) -> Any:
        current = await queues.searches.run(request, view)
        return current.described(current.video(id))

    @routes.get("/videos/{id}/explain")
    async def explain(request: Request, id: str, query: Annotated[Query, InAddress()]) -> Explanation:
        """Return what `reelseek explain --json` does."""
        return await queues.reports.run(request, lambda: view().explain(query, id))

    return routes
