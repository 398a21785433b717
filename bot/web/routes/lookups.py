"""Owners, error guides and the report: reads that need no model call."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel

from bot.web.errors import prefix_errors_with_field
from bot.web.routing import ApplicationDependency, create_guarded_router
from kb.aem.errors.types import ErrorMatch
from kb.aem.owner_lookup import OwnerLookup
from kb.core.editions import get_only_edition, parse_edition_option
from kb.helpdesk.usage_report import MAX_DAYS, UsageReport

router = create_guarded_router("full")


class ErrorGuides(BaseModel):
    found: bool
    guides: list[ErrorMatch]


@router.get("/owners")
def look_up_owner(
    application: ApplicationDependency,
    path: Annotated[
        str,
        Query(
            min_length=1,
            description="A content path, any URL of it, or its title with its site's name.",
        ),
    ],
) -> OwnerLookup:
    """Who owns a page or an asset. A URL is only parsed, never fetched."""
    with prefix_errors_with_field("path"):
        return application.owners.find_owner(path)


@router.get("/errors")
def look_up_error(
    application: ApplicationDependency,
    code: Annotated[str, Query(min_length=1, description="An error's code or message.")],
    edition: Annotated[
        str | None, Query(description="6.5 or cloud: leaves out the guides for the other edition.")
    ] = None,
) -> ErrorGuides:
    """The guides for an error, the best first. A whole log goes to /ask."""
    with prefix_errors_with_field("edition"):
        only_edition = get_only_edition(parse_edition_option(edition)) if edition else None
    with prefix_errors_with_field("code"):
        guides = application.error_guides.find_error_guides(code, edition=only_edition)
    return ErrorGuides(found=bool(guides), guides=guides)


@router.get("/report")
def read_report(
    application: ApplicationDependency, days: Annotated[int, Query(ge=1, le=MAX_DAYS)] = 30
) -> UsageReport:
    """Volume, answer rate, cache rate, cost and gaps. Private questions are only counted."""
    return application.reports.build_report(days)
