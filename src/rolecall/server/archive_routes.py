"""Routes over all stored recordings: filtered lists, phrase search, the review queue, rules and the report."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field

from rolecall.archive import EXAMPLE_RULES, Filters, IndexedRecording, Outcome, build_report, render_report
from rolecall.formats import BINARY_MEDIA_TYPES
from rolecall.server import review_queue
from rolecall.server.recordings import build_attachment, build_status, get_voice_names
from rolecall.server.records import JobState, Lookup
from rolecall.server.service import Service, ServiceDependency

router = APIRouter(prefix="/api/archive", tags=["Archive"])

_MAX_FAILED_JOBS = 100


class FilterQuery(BaseModel):
    name: str | None = Field(None, description="Words of the recording's name.")
    speaker: str | None = None
    role: str | None = None
    since: date | None = None
    until: date | None = Field(None, description="Inclusive.")
    review: Literal["reviewed", "unreviewed"] | None = None
    rule: str | None = Field(None, description="The rule to which `outcome` applies; by default any.")
    outcome: Outcome | None = None

    def to_filters(self) -> Filters:
        fields = {name: getattr(self, name) for name in FilterQuery.model_fields.keys() - {"review"}}
        return Filters(**fields, tags=(self.review,) if self.review else ())


class PageQuery(FilterQuery):
    offset: int = Field(0, ge=0, le=1_000_000_000)
    limit: int = Field(50, ge=1, le=1000)


class ListQuery(PageQuery):
    sort: Literal["date", "name", "duration", "uncertainty"] = "date"
    descending: bool = True


class SearchQuery(PageQuery):
    q: str = Field(max_length=500, description="A phrase, as for `rolecall search`.")


class ReportQuery(FilterQuery):
    link_base: str | None = Field(None, pattern="^https?://", description="The application's address behind a proxy.")


class RulesRequest(BaseModel):
    text: str = Field(max_length=100_000)


@router.get("")
def list_archive(service: ServiceDependency, query: Annotated[ListQuery, Query()]) -> dict[str, Any]:
    """Return one page of the transcribed recordings, and as `jobs` the queued and the latest failed ones."""
    page = service.catalog.sync_index().list_recordings(
        query.to_filters(), sort=query.sort, descending=query.descending, limit=query.limit, offset=query.offset
    )
    jobs = service.store.find_records(Lookup.STATE, JobState.WAITING)
    jobs += service.store.find_records(Lookup.STATE, JobState.FAILED)[-_MAX_FAILED_JOBS:]
    return {
        "recordings": _build_rows(service, page.recordings),
        "total": page.total,
        "jobs": [build_status(service, record) for record in sorted(jobs, key=lambda record: -record.created_at)],
        "is_checking_rules": service.catalog.is_checking_rules,
    }


@router.get("/search")
def search_archive(service: ServiceDependency, query: Annotated[SearchQuery, Query()]) -> dict[str, Any]:
    """Return one page of the passages that match `q`. A hit's `key` is its recording's id."""
    result = service.catalog.sync_index().search(query.q, query.to_filters(), limit=query.limit, offset=query.offset)
    return {"hits": [asdict(hit) for hit in result.hits], "has_more": result.has_more}


@router.get("/facets")
def list_facets(service: ServiceDependency) -> dict[str, list[str]]:
    """Return the values that the filters can take."""
    index = service.catalog.sync_index()
    return {
        "speakers": index.list_speakers(),
        "roles": index.list_roles(),
        "rules": [rule.name for rule in index.rules],
    }


@router.get("/review")
def list_review_queue(service: ServiceDependency, query: Annotated[PageQuery, Query()]) -> dict[str, Any]:
    """Return the unreviewed recordings whose correction would teach the most, first, with their worst passages."""
    entries, total = review_queue.rank_recordings(service.catalog.sync_index(), service.library, query.to_filters())
    page = entries[query.offset : query.offset + query.limit]
    rows = {row["id"]: row for row in _build_rows(service, [entry.recording for entry in page])}
    return {
        "recordings": [
            rows[key] | review_queue.describe_entry(entry, service.store.read_transcript(key)[1])
            for entry in page
            if (key := entry.recording.key) in rows
        ],
        "total": len(entries),
        "unreviewed": total,
    }


@router.get("/rules")
def get_rules(service: ServiceDependency) -> dict[str, str]:
    return {"text": service.catalog.rules_text, "example": EXAMPLE_RULES}


@router.put("/rules", status_code=204)
def set_rules(service: ServiceDependency, body: RulesRequest) -> None:
    """Replace the rules, which have the syntax of `rolecall report`."""
    service.catalog.set_rules(body.text)


@router.get("/report/{format}", response_class=Response)
def export_report(
    request: Request,
    service: ServiceDependency,
    format: Literal["html", "xlsx", "csv"],
    query: Annotated[ReportQuery, Query()],
) -> Response:
    """Return the report of `rolecall report` for the matching recordings, with links into the application."""

    def get_link(key: str, seconds: float | None) -> str:
        return f"{query.link_base or request.base_url}#/recordings/{key}" + (
            "" if seconds is None else f"?t={seconds:.2f}"
        )

    report = build_report(
        service.catalog.sync_index(), query.to_filters(), get_link=get_link, title="stored recordings"
    )
    return build_attachment(render_report(report, format), BINARY_MEDIA_TYPES.get(format, "text/plain"))


def _build_rows(service: Service, recordings: Sequence[IndexedRecording]) -> list[dict[str, Any]]:
    voice_names = get_voice_names(service)
    return [
        build_status(service, record, voice_names)
        | {
            "recorded_at": recording.recorded_at,
            "roles": {speaker.name: speaker.role for speaker in recording.speakers},
            "verdicts": [asdict(verdict) for verdict in recording.verdicts],
        }
        for recording in recordings
        if (record := service.store.find_record(recording.key))
    ]
