"""The routes that list, search and compare studies."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response

from tithe.records.comparisons import MAX_COMPARED, Comparison
from tithe.records.provenance import Provenance
from tithe.records.studies import Page, Study, StudyState
from tithe.records.trials import Trial
from tithe.reports.comparison import compare
from tithe.service.routes import NO_NUL, StudyId, refusals
from tithe.spec import Problem, SpecError
from tithe.store.listing import StudyFilter, StudyPages, trials_page
from tithe.store.studies import Store

Limit = Annotated[int, Query(ge=1, le=1000, description="Items in a page.")]
Cursor = Annotated[int | None, Query(ge=0, lt=2**31, description="The `next` of the page before.")]
Words = Annotated[str, Query(max_length=200, pattern=NO_NUL, description="Words that must all be found.")]
Owner = Annotated[str | None, Query(max_length=100, pattern=NO_NUL)]
States = Annotated[tuple[StudyState, ...], Query(max_length=10, description="Any of these.")]
Moment = Annotated[datetime | None, Query(description="Of its submission; in UTC unless it has an offset.")]
Compared = Annotated[list[str], Query(max_length=MAX_COMPARED, description="Each study's id.")]


def history_routes(store: Store) -> APIRouter:
    """Make the routes for lists, provenance and comparisons."""
    router = APIRouter(prefix="/v1", responses=refusals(401, 422, 503))
    pages = StudyPages(store)

    @router.get("/studies", response_model=Page[Study])
    def list_studies(
        q: Words = "",
        state: States = (),
        owner: Owner = None,
        since: Moment = None,
        before: Moment = None,
        limit: Limit = 100,
        cursor: Cursor = None,
    ) -> Response:
        """Newest first."""
        page = pages.page(StudyFilter(q, state, owner, since, before), limit, cursor)
        return Response(page, media_type="application/json")

    @router.get("/studies/{study_id}/trials", response_model=Page[Trial], responses=refusals(404))
    def list_trials(study_id: StudyId, limit: Limit = 100, cursor: Cursor = None) -> Response:
        return Response(trials_page(store, study_id, limit, cursor), media_type="application/json")

    @router.get("/studies/{study_id}/provenance", responses=refusals(404))
    def get_provenance(study_id: StudyId) -> Provenance:
        """The git commit of its code, its workers' packages and its data's fingerprint."""
        return store.provenance(store.get(study_id))

    @router.get("/comparison", responses=refusals(404))
    def compare_studies(study: Compared) -> Comparison:
        """How studies differ, and whether they were scored on the same rows."""
        studies = [store.get(each) for each in dict.fromkeys(study)]
        if len(studies) < 2:
            raise SpecError([Problem.at(["query", "study"], "must name two different studies or more")])
        return compare(studies, [store.provenance(each).packages for each in studies])

    return router
