"""Claude's tools. All are read-only, and their limits are enforced here, not in the prompt."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from kb.aem.errors.guides import ErrorGuideService
from kb.aem.owners import OwnerDirectory
from kb.answer.evidence import (
    Evidence,
    build_error_guide_item,
    build_owned_paths_item,
    build_owner_item,
)
from kb.answer.prompt import (
    build_listing_result_block,
    build_search_result_block,
    escape_prompt_text,
)
from kb.answer.retriever import Retrieval, Retriever
from kb.answer.types import Citation, EvidenceItem
from kb.core.errors import (
    ApplicationError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    ServiceUnavailableError,
)
from kb.core.i18n import N_, _
from kb.search.options import find_category
from kb.search.service import SearchService

if TYPE_CHECKING:  # imports the HTTP client, which is needed only if AEM is configured
    from kb.aem.diagnostics.page_status import PageStatusService

log = logging.getLogger(__name__)

MAX_TOOL_CALLS_PER_TURN = 6
MAX_LISTED_CATEGORIES = 100
MAX_LISTED_DOCUMENTS_PER_CALL = 10
MAX_PAGE_NUMBER = 100_000

_SEARCH_STATUS_TEXT = N_("Searching the guides…")
_OMITTED_SCHEMA_KEYS = frozenset({"title", "minLength", "maxLength", "pattern", "maximum"})

RequiredText = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=1000, pattern=r"^[^\x00]*$"),
]


class SearchArguments(BaseModel, coerce_numbers_to_str=True):
    query: RequiredText
    category: str = ""


class ReadArguments(BaseModel, coerce_numbers_to_str=True):
    id: RequiredText
    page: int = Field(1, ge=1, le=MAX_PAGE_NUMBER)


class PageArguments(BaseModel, coerce_numbers_to_str=True):
    page_path: RequiredText


class ErrorArguments(BaseModel, coerce_numbers_to_str=True):
    error_code: RequiredText


@dataclass(frozen=True)
class Tool:
    """Claude receives the name of `run` as the tool's name, and its docstring as the description.

    If `run` raises an `ApplicationError`, Claude receives the message.
    """

    run: Callable[[Any, Evidence], Retrieval]
    arguments_model: type[BaseModel]
    status_text: str  # shown to the user while the tool runs


@dataclass
class ToolRegistry:
    """Describes the tools to Claude, and runs its calls."""

    search: SearchService
    retriever: Retriever
    owners: OwnerDirectory
    error_guides: ErrorGuideService
    page_status: "PageStatusService | None"

    def __post_init__(self) -> None:
        tools = [
            Tool(self.search_knowledge_base, SearchArguments, _SEARCH_STATUS_TEXT),
            Tool(self.read_document, ReadArguments, N_("Reading a document…")),
            Tool(self.get_page_owner, PageArguments, N_("Looking up the owner…")),
            Tool(self.get_error_guide, ErrorArguments, N_("Reading the error guide…")),
        ]
        if self.page_status:
            tools.append(
                Tool(self.get_page_status, PageArguments, N_("Asking AEM about the page…"))
            )
        self._tools = {tool.run.__name__: tool for tool in tools}

    def search_knowledge_base(self, arguments: SearchArguments, evidence: Evidence) -> Retrieval:
        """Search the guides and runbooks for a few words or a short question, in other words than
        the asker's. Leave out the category unless you are sure of it."""
        category = None
        if arguments.category and not evidence.options.category:
            category = find_category(arguments.category, self.search.list_categories())
        return self.retriever.search_documents(evidence, arguments.query, category)

    def read_document(self, arguments: ReadArguments, evidence: Evidence) -> Retrieval:
        """Read a page of a guide or runbook, by the id in its label."""
        document_id = arguments.id.upper().strip("[]").removeprefix("ID").strip()
        # Only a document that a search has returned, so no id bypasses the search's filters.
        if not (source := evidence.documents.get(document_id)):
            raise InvalidInputError("No result or listed document has that id. Search for it.")
        return Retrieval([self.retriever.read_document(evidence, source, arguments.page)])

    def get_page_owner(self, arguments: PageArguments, evidence: Evidence) -> Retrieval:
        """Find a page's or asset's owner, backup and approver, by its path, URL or name ("careers
        page on the German site"). Given a team or a person instead, list what they own."""
        path_or_name = arguments.page_path
        matches = [] if "/" in path_or_name else self.owners.find_owned_paths(path_or_name)
        items = [build_owned_paths_item(owned_paths) for owned_paths in matches]
        owner = self.owners.find_owner(path_or_name)  # a team's name may also be a page's
        if owner.has_owners:
            evidence.owners.append(owner)
            return Retrieval([build_owner_item(owner), *items])
        if not items:
            raise NotFoundError(owner.describe())
        return Retrieval(items)

    def get_error_guide(self, arguments: ErrorArguments, evidence: Evidence) -> Retrieval:
        """Get the team's runbooks for an error code, an HTTP status or an exception's name, such as
        404 or SegmentNotFoundException."""
        guides = self.error_guides.find_error_guides(
            arguments.error_code, edition=evidence.options.edition, semantic=evidence.weight > 0
        )
        return Retrieval([build_error_guide_item(guide) for guide in guides])

    def get_page_status(self, arguments: PageArguments, evidence: Evidence) -> Retrieval:
        """Ask the live AEM whether a page is published and, if it is not live or is out of date,
        why. Use it for any question about the present state of a particular page."""
        assert self.page_status  # otherwise the tool is not registered
        evidence.is_cacheable = False
        status = self.page_status.get_page_status(arguments.page_path)
        path = status.page_path
        source = Citation(
            kind="page_status", title=_("Status of {path} in AEM").format(path=path), source=path
        )
        return Retrieval([EvidenceItem(source, status.describe(), is_exact_match=True)])

    def build_definitions(self) -> list[dict[str, Any]]:
        """Return the `tools` of a request, with the current categories as an enum."""
        categories = self.search.list_categories()
        return [_build_tool_definition(tool, categories) for tool in self._tools.values()]

    def get_status_text(self, name: str) -> str:
        return _(self._tools[name].status_text if name in self._tools else _SEARCH_STATUS_TEXT)

    def run_tool(
        self, call_index: int, name: str, arguments: object, evidence: Evidence
    ) -> dict[str, Any]:
        """Run a call, add its results to `evidence`, and return the body of its `tool_result`.

        `call_index` is the call's position in its turn. An `ApplicationError` becomes text that
        Claude can act on.
        """
        try:
            if call_index >= MAX_TOOL_CALLS_PER_TURN:
                raise ForbiddenError(f"Not run: at most {MAX_TOOL_CALLS_PER_TURN} calls a turn.")
            if not (tool := self._tools.get(name)):
                raise InvalidInputError(f"There is no such tool. Use {', '.join(self._tools)}.")
            retrieval = tool.run(_parse_arguments(tool, arguments), evidence)
            return {"content": _add_to_evidence(evidence, retrieval)}
        except NotFoundError as error:
            return {"content": escape_prompt_text(str(error))}
        except ServiceUnavailableError:  # its message may name a server
            log.warning("a tool's service is unavailable", extra={"tool": name})
            evidence.is_cacheable = False
            return {"content": "That cannot be looked up just now.", "is_error": True}
        except ApplicationError as error:
            evidence.is_cacheable &= not isinstance(error, ForbiddenError)
            return {"content": escape_prompt_text(str(error)), "is_error": True}


def _parse_arguments(tool: Tool, arguments: object) -> BaseModel:
    if isinstance(arguments, dict):
        arguments = {name: value for name, value in arguments.items() if value is not None}
    try:
        return tool.arguments_model.model_validate(arguments)
    except ValidationError as error:
        messages = (
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()
        )
        raise InvalidInputError("; ".join(messages)) from None


def _add_to_evidence(evidence: Evidence, retrieval: Retrieval) -> list[dict[str, Any]]:
    """Return the blocks of what was added, or raise the reason why nothing was."""
    blocks = [build_search_result_block(item) for item in evidence.add_items(retrieval.items)]
    if not (blocks or all(map(evidence.contains_item, retrieval.items))):
        raise ForbiddenError("There is no room for more evidence. Answer from what you have.")
    if documents := evidence.list_documents(retrieval.documents, MAX_LISTED_DOCUMENTS_PER_CALL):
        evidence.result_sources.append(None)
        blocks.append(build_listing_result_block(documents))
    if blocks:
        return blocks
    raise NotFoundError(
        "Nothing new: you already have these results." if retrieval.items else "Nothing was found."
    )


def _build_tool_definition(tool: Tool, categories: Sequence[str]) -> dict[str, Any]:
    schema = _get_input_schema(tool.arguments_model)
    if "category" in schema["properties"] and 0 < len(categories) <= MAX_LISTED_CATEGORIES:
        category = {"type": "string", "enum": categories}
        schema = schema | {"properties": schema["properties"] | {"category": category}}
    return {
        "name": tool.run.__name__,
        "description": " ".join(str(tool.run.__doc__).split()),
        "input_schema": schema,
    }


@cache
def _get_input_schema(arguments_model: type[BaseModel]) -> dict[str, Any]:
    """Return the model's JSON schema without titles and bounds, which cost tokens in every call."""
    schema = arguments_model.model_json_schema()
    properties = {
        name: {key: value for key, value in field.items() if key not in _OMITTED_SCHEMA_KEYS}
        for name, field in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema["required"]}
