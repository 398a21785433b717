"""HTTP routing for the Web API, `response_url` requests and file downloads."""

import json
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.server import FakeServer

JSON_FIELDS = {"blocks", "attachments", "metadata", "view", "chunks", "prompts"}
BOOLEAN_FIELDS = {
    "inclusive",
    "include_all_metadata",
    "include_locale",
    "unfurl_links",
    "unfurl_media",
}
LOGIN_PAGE = b"<!DOCTYPE html><html><body>Sign in to Slack</body></html>"


class FakeFileHost(FakeServer):
    """A second origin that serves the files of `slack`, as on Enterprise Grid."""

    def __init__(self, slack):
        super().__init__()
        self._slack = slack
        self.authorization_headers = []

    def handle(self, exchange):
        self.authorization_headers.append(exchange.headers.get("Authorization"))
        handle_request(self._slack, exchange)


def handle_request(slack, exchange):
    route_prefix, _, resource_name = exchange.route.strip("/").partition("/")
    args = _parse_arguments(exchange)
    token = exchange.headers.get("Authorization", "").removeprefix("Bearer ") or args.get("token")
    if route_prefix == "api":
        call = slack.handle_call(resource_name, args, token)
    elif route_prefix == "respond":
        call = slack.handle_call("response_url", args | {"url": resource_name})
    else:
        call = slack.handle_call("download", {"file": resource_name}, token)

    if call.is_response_dropped:
        exchange.drop_connection()
    elif route_prefix == "files" and call.status == 200:
        file = call.response.get("file")
        if file and file.redirect_url and exchange.server.fake is slack:
            exchange.send(302, b"", "text/html", {"Location": file.redirect_url})
        elif file:
            exchange.send(200, file.data, file.content_type)
        else:
            exchange.send(200, LOGIN_PAGE, "text/html")
    else:
        headers = {"x-oauth-scopes": ",".join(sorted(slack.scopes))}
        if call.retry_after_seconds is not None:
            headers["Retry-After"] = str(call.retry_after_seconds)
        exchange.send_json(call.response, call.status, headers)


def _parse_arguments(exchange):
    args, body = dict(parse_qsl(urlsplit(exchange.path).query)), exchange.body.decode()
    if body:
        is_json = exchange.headers.get_content_type() == "application/json"
        args |= json.loads(body) if is_json else dict(parse_qsl(body))
    return {
        name: _decode_argument(name, value) for name, value in args.items() if value is not None
    }


def _decode_argument(name, value):
    if name in JSON_FIELDS and isinstance(value, str):
        return json.loads(value)
    return value in (True, "1", "true") if name in BOOLEAN_FIELDS else value
