"""The recipient of an escalation: the page's owners or their backup, else the help channel."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Literal

from bot.slack.api.authorization import AuthorizationUnavailableError, Authorizer
from bot.slack.api.client import SlackClient, ignore_slack_errors
from kb.aem.extra_columns import BACKUP_HEADING
from kb.aem.owners import OwnerDirectory
from kb.aem.page_names import is_name_heading
from kb.answer.question_log import StoredQuestion
from kb.core.errors import ForbiddenError
from kb.core.settings import Settings

_MAX_PAGES = 5
_MAX_MEMBERS = 7  # a group DM has at most nine members, including the user and the bot
_MAX_OWNERS = 3  # of a cell that lists several people
_MAX_ADDRESSES = 10
_CONTACT_HEADING = re.compile(r"contacto?|kontakt|連絡先|联系方式", re.IGNORECASE)
_ABSENCE_NOTE = re.compile(
    r"\b(?:on (?:\w+ )?leave|(?:parental|maternity|paternity) leave|out of (?:the )?office|ooo|away"
    r"|absente?|on (?:holiday|vacation)|sabbatical|(?<!top )(?<!the )left(?! nav| rail| col| side)"
    r"|(?:ask|contact) (?:the )?(?:backup|deputy)|urlaub|abwesend|elternzeit|congé|ausente"
    r"|vacaciones|de baja)\b|休職|休暇|育休|産休|不在|休假|离职",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Recipient:
    kind: Literal["person", "channel", "group"]
    id: str
    owned_path: str | None = None  # set if the recipient was chosen as this page's owner or backup
    member_ids: tuple[str, ...] = ()  # several owners, or those who represent a group in a group DM
    has_backup: bool = False  # the sheet's backup is among the people

    @property
    def mention(self) -> str:
        if self.member_ids:
            return ", ".join(f"<@{member}>" for member in self.member_ids)
        prefix = {"person": "@", "channel": "#", "group": "!subteam^"}[self.kind]
        return f"<{prefix}{self.id}>"


def get_public_thread_ts(question: StoredQuestion) -> str | None:
    """Return the question's thread, or None if it has none or is private."""
    return None if question.private else question.thread_ts


def can_receive_escalation(authorizer: Authorizer, user_id: str) -> bool:
    """Return False for a deactivated, guest or external user, since questions are internal.

    Raises `AuthorizationUnavailableError` if Slack does not return the user.
    """
    try:
        authorizer.authorize_user(user_id)
    except AuthorizationUnavailableError:
        raise
    except ForbiddenError:
        return False
    return True


@dataclass(frozen=True)
class RecipientFinder:
    settings: Settings
    owners: OwnerDirectory
    client: SlackClient
    authorizer: Authorizer

    def find_recipient(self, question: StoredQuestion, sender_id: str) -> Recipient | None:
        """Return the first available recipient other than `sender_id`, or None."""
        for path in question.answer.paths[:_MAX_PAGES] if question.answer else ():
            if owners := self._find_page_owners(path, sender_id):
                return owners
        if self.settings.help_channel:
            return Recipient("channel", self.settings.help_channel)
        group_id = self.settings.help_group
        if group_id and get_public_thread_ts(question):
            return Recipient("group", group_id)
        if group_id and (member_ids := self._list_group_members(group_id, sender_id)):
            return Recipient("group", group_id, member_ids=member_ids)
        return None

    def _list_group_members(self, group_id: str, excluded_user_id: str) -> tuple[str, ...]:
        user_ids: list[str] = []
        with ignore_slack_errors("no_such_subteam", "plan_upgrade_required"):
            user_ids = self.client.usergroups_users_list(usergroup=group_id)["users"]
        other_ids = (user_id for user_id in user_ids if user_id != excluded_user_id)
        eligible_ids = filter(partial(can_receive_escalation, self.authorizer), other_ids)
        return tuple(islice(eligible_ids, _MAX_MEMBERS))

    def _find_page_owners(self, path: str, sender_id: str) -> Recipient | None:
        """The backup stands in for unreachable owners, and joins those whom a note calls absent.

        A note may be outdated, so it removes nobody.
        """
        owner = self.owners.get_owner(path)
        contacts = [
            column["value"]
            for column in owner.extra_columns
            if _CONTACT_HEADING.fullmatch(column["heading"])
        ]
        owner_cells = [owner.owner_email] if owner.owner_email else [owner.owner_name, *contacts]
        owner_ids = self._find_user_ids(owner_cells, sender_id)
        columns = [
            *(owner.unassigned_row.extra_columns if owner.unassigned_row else ()),
            *owner.extra_columns,
        ]
        backup_ids = []
        notes = (column["value"] for column in columns if not is_name_heading(column["heading"]))
        if not owner_ids or any(map(_ABSENCE_NOTE.search, notes)):
            cells = (
                column["value"] for column in columns if BACKUP_HEADING.search(column["heading"])
            )
            backup_ids = self._find_user_ids(cells, sender_id)
        if not (user_ids := tuple(dict.fromkeys(owner_ids + backup_ids))):
            return None
        return Recipient("person", user_ids[0], path, user_ids, has_backup=bool(backup_ids))

    def _find_user_ids(self, cells: Iterable[str | None], excluded_user_id: str) -> list[str]:
        emails = [email for cell in cells if cell for email in self.owners.find_emails(cell)]
        user_ids = (
            user_id
            for user_id in map(self._find_user_id_by_email, emails[:_MAX_ADDRESSES])
            if user_id
            and user_id != excluded_user_id
            and can_receive_escalation(self.authorizer, user_id)
        )
        return list(islice(user_ids, _MAX_OWNERS))

    def _find_user_id_by_email(self, email: str) -> str | None:
        with ignore_slack_errors("users_not_found"):
            return str(self.client.users_lookupByEmail(email=email)["user"]["id"])
        return None
