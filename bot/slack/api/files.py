"""Download of files that were shared in Slack."""

import time
from http.client import HTTPException, HTTPResponse
from urllib.error import HTTPError
from urllib.parse import parse_qs, quote, urljoin, urlsplit
from urllib.request import Request

from slack_sdk.errors import SlackApiError

from bot.slack.api.client import SlackClient
from bot.slack.api.conversations import Payload
from kb.core.errors import InvalidInputError, ServiceUnavailableError
from kb.core.i18n import N_, _
from kb.core.text import sanitize_text

_SLACK_DOMAINS = (".slack.com", ".slack-gov.com")
_CANVAS_MIMETYPE = "application/vnd.slack-docs"
_HTML_EXTENSIONS = (".html", ".htm")
_MAX_REDIRECTS = 5
_ACCESS_DENIED_MESSAGE = N_("Slack does not let me download it.")
_DOWNLOAD_FAILED_MESSAGE = N_("The download from Slack failed.")


def resolve_file(client: SlackClient, file: Payload) -> Payload:
    """Return a file's full metadata. In a Slack Connect channel, a message has only its id."""
    if _get_url(file):
        return file
    try:
        return dict(client.files_info(file=file["id"])["file"])
    except SlackApiError as error:
        raise InvalidInputError(_(_ACCESS_DENIED_MESSAGE)) from error


def get_file_name(file: Payload) -> str:
    """Return the name that selects the parser. A canvas has no extension and downloads as HTML."""
    name = sanitize_text(str(file.get("name") or "")) or _("a file")
    return f"{name}.html" if file.get("mimetype") == _CANVAS_MIMETYPE else name


def is_slack_url(url: str, api_url: str) -> bool:
    """Return whether `url` may receive the bot token."""
    parts = urlsplit(url)
    if "@" in parts.netloc or "\\" in parts.netloc:
        return False
    is_slack_host = parts.scheme == "https" and f".{parts.hostname}".endswith(_SLACK_DOMAINS)
    return is_slack_host or parts[:2] == urlsplit(api_url)[:2]


def check_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InvalidInputError(
            _("It is larger than {size} MB.").format(size=f"{max_bytes / 2**20:.3g}")
        )


def download_file(
    client: SlackClient, file: Payload, max_bytes: int, timeout_seconds: float = 30.0
) -> bytes:
    """Download a file that `resolve_file` returned. Error messages omit the file's name.

    Raises `InvalidInputError` if the file exceeds `max_bytes`, is not accessible or is hosted
    outside Slack, and `ServiceUnavailableError` if the download fails or times out.
    """
    check_size(file.get("size", 0), max_bytes)
    if not (url := _get_url(file)):
        raise InvalidInputError(_(_ACCESS_DENIED_MESSAGE))
    if not is_slack_url(url, client.base_url):  # for example, a Google Drive file
        raise InvalidInputError(_("It is kept outside Slack. Upload the file itself."))
    deadline = time.monotonic() + timeout_seconds
    try:
        with _open_with_redirects(client, url, deadline) as response:
            if _is_sign_in_page(response, file):
                raise InvalidInputError(_(_ACCESS_DENIED_MESSAGE))
            data = response.read(max_bytes + 1)
            check_size(len(data), max_bytes)
            if response.length:  # the connection closed before Content-Length bytes arrived
                raise ServiceUnavailableError(_(_DOWNLOAD_FAILED_MESSAGE))
    except (OSError, HTTPException, ValueError) as error:
        raise ServiceUnavailableError(_(_DOWNLOAD_FAILED_MESSAGE)) from error
    return data


def _get_url(file: Payload) -> str:
    return str(file.get("url_private_download") or file.get("url_private") or "")


def _open_with_redirects(client: SlackClient, url: str, deadline: float) -> HTTPResponse:
    """Enterprise Grid redirects to another Slack host, which needs the token too."""
    for _request_index in range(_MAX_REDIRECTS + 1):
        request = Request(quote(url, safe="%/:?#[]@!$&'()*+,;=~"))
        if is_slack_url(request.full_url, client.base_url):
            request.add_header("Authorization", f"Bearer {client.token}")
        try:
            response: HTTPResponse = client.opener.open(request, None, deadline - time.monotonic())
        except HTTPError as error:
            error.close()
            if error.code // 100 != 3 or "Location" not in error.headers:
                raise
            url = urljoin(url, error.headers["Location"])
        else:
            return response
    raise ServiceUnavailableError(_(_DOWNLOAD_FAILED_MESSAGE))


def _is_sign_in_page(response: HTTPResponse, file: Payload) -> bool:
    """A token that may not read the file gets the sign-in page, with status 200."""
    if response.headers.get_content_type() != "text/html":
        return False
    is_html_file = get_file_name(file).lower().endswith(_HTML_EXTENSIONS)
    return not is_html_file or "redir" in parse_qs(urlsplit(response.url).query)
