"""The transports from Slack to the bot: Socket Mode and signed HTTP requests."""

import contextlib
import hashlib
import hmac
import http.client
import itertools
import json
import socket
import threading
import time
import uuid
from dataclasses import dataclass, field
from urllib.parse import urlencode, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

WAIT_TIMEOUT_SECONDS = 30  # far above Slack's 3 s, so that tests pass on a loaded machine


@dataclass(eq=False)
class Delivery:
    """One attempt to deliver an event, command or interaction to the bot."""

    envelope_type: str  # events_api, slash_commands or interactive
    payload: dict = field(repr=False)
    on_ack: object = field(default=None, repr=False)  # called with the acknowledgement's body
    retry_count: int = 0
    sent_at: float = field(default_factory=time.monotonic)
    acked_at: float | None = None
    status: int | None = None  # 200 once acknowledged; None if the bot is unreachable
    response: dict | None = None
    error: Exception | None = None
    completed_event: threading.Event = field(default_factory=threading.Event, repr=False)

    @property
    def ack_seconds(self):
        return self.acked_at - self.sent_at

    def complete(self, status, response=None):
        self.status, self.response = status, response
        try:
            if status == 200:
                self.acked_at = time.monotonic()
                if self.on_ack:
                    self.on_ack(response or {})
        except Exception as error:  # re-raised by `wait`
            self.error = error
        self.completed_event.set()

    def wait(self):
        assert self.completed_event.wait(WAIT_TIMEOUT_SECONDS), (
            f"not acknowledged within {WAIT_TIMEOUT_SECONDS} s: {self.payload}"
        )
        if self.error:
            raise self.error
        return self


class SocketModeServer:
    """A Socket Mode server that sends envelopes round-robin over its open connections."""

    def __init__(self):
        self._server = serve(
            self._handle_connection, "127.0.0.1", 0, compression=None, ping_interval=None
        )
        self.url = f"ws://127.0.0.1:{self._server.socket.getsockname()[1]}/link?ticket=1"
        self.connections = []
        self.opened_count = 0  # includes closed connections
        self._unacknowledged = {}
        self._frozen_connections = []
        self._round_robin_counter = itertools.count()
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def send(self, delivery):
        connections = list(self.connections)
        if not connections:
            return delivery.complete(None)
        connection = connections[next(self._round_robin_counter) % len(connections)]
        envelope = {
            "envelope_id": str(uuid.uuid4()),
            "type": delivery.envelope_type,
            "payload": delivery.payload,
            "accepts_response_payload": delivery.envelope_type != "events_api",
        }
        if delivery.envelope_type == "events_api":
            reason = "timeout" if delivery.retry_count else ""
            envelope |= {"retry_attempt": delivery.retry_count, "retry_reason": reason}
        self._unacknowledged[envelope["envelope_id"]] = connection, delivery
        try:
            connection.send(json.dumps(envelope))
        except ConnectionClosed:
            self._discard_connection(connection)

    def drop_connections(self):
        """Shut down every connection without a WebSocket close frame."""
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)
            with contextlib.suppress(ValueError):
                self.connections.remove(connection)

    def freeze_connections(self):
        """Keep the current connections open, but stop sending envelopes and answering pings."""
        frozen_connections, self.connections = self.connections, []
        for connection in frozen_connections:
            connection.recv_flow_control.acquire()
        self._frozen_connections += frozen_connections

    def request_reconnect(self):
        """Send `refresh_requested` on every connection, as Slack does every few hours."""
        for connection in list(self.connections):
            connection.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def close(self):
        for connection in self._frozen_connections:
            connection.recv_flow_control.release()
        self.drop_connections()
        self._server.shutdown()

    def _handle_connection(self, connection):
        with contextlib.suppress(ConnectionClosed):
            hello = {"type": "hello", "num_connections": len(self.connections) + 1}
            connection.send(json.dumps(hello))
            self.connections.append(connection)
            self.opened_count += 1
            for text in connection:
                ack = json.loads(text)
                if pending := self._unacknowledged.pop(ack["envelope_id"], None):
                    pending[1].complete(200, ack.get("payload"))
        self._discard_connection(connection)

    def _discard_connection(self, connection):
        with contextlib.suppress(ValueError):
            self.connections.remove(connection)
        for envelope_id, (envelope_connection, delivery) in list(self._unacknowledged.items()):
            if envelope_connection is connection and self._unacknowledged.pop(envelope_id, None):
                delivery.complete(None)


def build_signed_request(delivery, secret, timestamp=None):
    """Return the body and headers of the HTTP request for `delivery`, signed with `secret`."""
    if delivery.envelope_type == "events_api":
        body, content_type = json.dumps(delivery.payload), "application/json"
    else:
        is_interactive = delivery.envelope_type == "interactive"
        fields = {"payload": json.dumps(delivery.payload)} if is_interactive else delivery.payload
        body, content_type = urlencode(fields), "application/x-www-form-urlencoded"
    timestamp = str(int(timestamp or time.time()))
    digest = hmac.new(secret.encode(), f"v0:{timestamp}:{body}".encode(), hashlib.sha256)
    headers = {
        "content-type": content_type,
        "x-slack-request-timestamp": timestamp,
        "x-slack-signature": f"v0={digest.hexdigest()}",
    }
    if delivery.retry_count:
        headers |= {
            "x-slack-retry-num": str(delivery.retry_count),
            "x-slack-retry-reason": "http_timeout",
        }
    return body, headers


def send_signed_request(delivery, secret, target):
    """Send `delivery` to `target`: a loopback URL, or a function like `SlackBot.dispatch`."""
    body, headers = build_signed_request(delivery, secret)
    try:
        if callable(target):
            response = target(body, headers)
            status, text = response.status, response.body
        else:
            status, text = _post_request(target, body, headers)
    except (OSError, http.client.HTTPException):
        status, text = None, ""
    except Exception as error:
        delivery.error, status, text = error, 500, ""
    delivery.complete(status, json.loads(text) if text.startswith("{") else text and {"text": text})


def _post_request(url, body, headers):
    url_parts = urlsplit(url)
    connection = http.client.HTTPConnection(url_parts.netloc, timeout=WAIT_TIMEOUT_SECONDS)
    with contextlib.closing(connection):
        connection.request("POST", url_parts.path, body.encode(), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
