"""Authorization of users and channels, which denies guests and external users by default."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cachetools import TTLCache, cached
from slack_sdk.errors import SlackApiError

from bot.slack.api.client import (
    SlackClient,
    SlackRateLimitError,
    SlackUnavailableError,
    get_error_code,
)
from bot.slack.api.locales import UserLocales
from kb.core.errors import ForbiddenError
from kb.core.i18n import N_, _, match_locale
from kb.core.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")

_CACHE_TTL_SECONDS = 60
_SHARED_CHANNEL_MESSAGE = N_(
    "This channel is shared with another organisation, so I post nothing here. "
    "Ask with /aem or in a direct message instead."
)
_CHANNEL_NOT_FOUND_MESSAGE = N_(
    "I cannot see this conversation, so I cannot check who would read the answer. "
    "Invite me to it first."
)
_LOOKUP_FAILED_MESSAGE = N_(
    "I could not check with Slack who may see this, so I did not go on. Please try again."
)


@dataclass(frozen=True)
class SlackUser:
    id: str
    name: str
    email: str | None
    is_admin: bool
    is_guest: bool
    is_external: bool
    is_deactivated: bool
    is_bot: bool
    team_id: str
    locale: str  # one of `list_locales()`


@dataclass(frozen=True)
class SlackChannel:
    is_private: bool  # direct messages too
    is_shared: bool  # with another organisation
    is_read_only: bool = False
    is_thread_only: bool = False
    properties: dict[str, Any] = field(default_factory=dict)

    def can_user_post(self, user: SlackUser, *, is_in_thread: bool) -> bool:
        """Return whether the posting permissions include `user`. User groups are not resolved."""
        if self.is_read_only or (self.is_thread_only and not is_in_thread):
            return False
        restriction = (
            self.properties.get(f"{'threads' if is_in_thread else 'posting'}_restricted_to") or {}
        )
        if not any(restriction.values()) or user.id in (restriction.get("user") or ()):
            return True
        # "ra" is everyone, restricted accounts included; "ee" is everyone except guests.
        roles = {"ra"} if user.is_guest else {"ra", "ee", "regular"}
        roles |= {"admin"} if user.is_admin else set()
        return not roles.isdisjoint(restriction.get("type") or ())


class AuthorizationUnavailableError(ForbiddenError):
    """Slack did not return the user or channel. A rate limit sets `retry_after_seconds`."""

    def __init__(self, message: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Authorizer:
    """Looks up and authorizes users and channels.

    Each method calls Slack, unless `use_cache` accepts a result up to a minute old, and raises
    `AuthorizationUnavailableError` if that call fails.
    """

    def __init__(
        self, settings: Settings, client: SlackClient, locale_timeout_seconds: float = 0.0
    ) -> None:
        self._settings = settings
        self._client = client
        identity = client.auth_test()
        self.bot_user_id: str = identity["user_id"]
        self.bot_id: str = identity["bot_id"]
        self._team_id: str = identity["team_id"]
        self._enterprise_id: str | None = identity.get("enterprise_id")
        # A translation and the authorization may need one user at once. With a condition they
        # share a call, which counts against the rate limit that bounds a burst of questions.
        self._get_cached_user = _cache_with_ttl(self._fetch_user, threading.Condition())
        self._get_cached_channel = _cache_with_ttl(self._fetch_channel)
        self.locales = UserLocales(self._get_cached_user, locale_timeout_seconds)

    def get_user(self, user_id: str, *, use_cache: bool = False) -> SlackUser:
        return _fetch_for_authorization(
            self._get_cached_user if use_cache else self._fetch_user, user_id
        )

    def get_channel(self, channel_id: str, *, use_cache: bool = False) -> SlackChannel:
        return _fetch_for_authorization(
            self._get_cached_channel if use_cache else self._fetch_channel, channel_id
        )

    def authorize_user(
        self, user_id: str, channel_id: str | None = None, *, use_cache: bool = False
    ) -> SlackUser:
        """Return the user, or raise `ForbiddenError` if they may not ask.

        `channel_id` is the channel in which the answer would be public. Guests and external users
        may ask only if it is one of `settings.external_channels`.
        """
        user = self.get_user(user_id, use_cache=use_cache)
        if user.is_deactivated:
            raise ForbiddenError(_("This account is deactivated."))
        if channel_id not in self._settings.external_channels:
            if user.is_external:
                raise ForbiddenError(_("I answer only people in this organisation. Sorry!"))
            if user.is_guest:
                raise ForbiddenError(
                    _("I answer only full members of this workspace, not guests. Sorry!")
                )
        return user

    def authorize_channel(
        self, channel_id: str, *, use_cache: bool = False, event_is_ext_shared: bool | None = None
    ) -> SlackChannel:
        """Return the channel, or raise `ForbiddenError` if answers may not be posted in it.

        `event_is_ext_shared` is the event's `is_ext_shared_channel` flag. If the lookup is rate
        limited, the flag alone decides.
        """
        try:
            channel = self.get_channel(channel_id, use_cache=use_cache)
        except AuthorizationUnavailableError as error:
            if error.retry_after_seconds is None or event_is_ext_shared is None:
                raise
            channel = SlackChannel(is_private=True, is_shared=event_is_ext_shared)
        is_shared = channel.is_shared or event_is_ext_shared
        if is_shared and channel_id not in self._settings.external_channels:
            raise ForbiddenError(_(_SHARED_CHANNEL_MESSAGE))
        return channel

    def _fetch_user(self, user_id: str) -> SlackUser:
        try:
            user = self._client.users_info(user=user_id, include_locale=True)["user"]
        except (SlackApiError, SlackUnavailableError):
            self.locales.record_failed_lookup(user_id)
            raise
        locale = match_locale(user.get("locale"))
        self.locales.record_locale(user_id, locale)
        enterprise_id = user.get("enterprise_user", {}).get("enterprise_id")
        is_internal = user.get("team_id") == self._team_id or (
            enterprise_id and enterprise_id == self._enterprise_id
        )
        return SlackUser(
            id=user_id,
            name=user.get("real_name") or user.get("name") or user_id,
            email=user.get("profile", {}).get("email"),
            is_admin=bool(user.get("is_admin") or user.get("is_owner")),
            is_guest=bool(user.get("is_restricted") or user.get("is_ultra_restricted")),
            is_external=bool(user.get("is_stranger") or not is_internal),
            is_deactivated=bool(user.get("deleted")),
            is_bot=bool(user.get("is_bot")),
            team_id=user.get("team_id") or self._team_id,
            locale=locale,
        )

    def _fetch_channel(self, channel_id: str) -> SlackChannel:
        channel = self._client.conversations_info(channel=channel_id)["channel"]
        return SlackChannel(
            is_private=any(channel.get(kind) for kind in ("is_private", "is_im", "is_mpim")),
            is_shared=bool(channel.get("is_ext_shared") or channel.get("is_pending_ext_shared")),
            is_read_only=bool(channel.get("is_read_only")),
            is_thread_only=bool(channel.get("is_thread_only")),
            properties=channel.get("properties") or {},
        )


def _cache_with_ttl(
    fetch: Callable[[str], T], condition: threading.Condition | None = None
) -> Callable[[str], T]:
    cache: TTLCache[object, T] = TTLCache(maxsize=4096, ttl=_CACHE_TTL_SECONDS)
    return cached(cache, lock=condition or threading.Lock(), condition=condition)(fetch)


def _fetch_for_authorization(fetch: Callable[[str], T], slack_id: str) -> T:
    try:
        return fetch(slack_id)
    except SlackRateLimitError as error:
        raise AuthorizationUnavailableError(
            _(_LOOKUP_FAILED_MESSAGE), error.retry_after_seconds
        ) from error
    except SlackUnavailableError as error:
        raise AuthorizationUnavailableError(_(_LOOKUP_FAILED_MESSAGE)) from error
    except SlackApiError as error:
        code = get_error_code(error)
        log.warning("access could not be checked", extra={"slack_error": code})
        raise AuthorizationUnavailableError(
            _(_CHANNEL_NOT_FOUND_MESSAGE)
            if code == "channel_not_found"
            else _(_LOOKUP_FAILED_MESSAGE)
        ) from error
