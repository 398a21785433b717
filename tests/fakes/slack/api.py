"""The Web API's dispatch table, and the handlers of the methods that write no messages."""

import time

from tests.fakes.slack import chat
from tests.fakes.slack.chat import find_message, get_joined_channel, get_visible_channel
from tests.fakes.slack.limits import require_condition
from tests.fakes.slack.workspace import BOT_ID, BOT_USER_ID, TEAM_ID, serialize_view

SESSION_STATUSES = ("processing", "active", "suspended", "closed")


def get_auth_identity(slack, args):
    team = {"url": "https://example.slack.com/", "team": "Example", "team_id": TEAM_ID}
    return team | {"user": "aem", "user_id": BOT_USER_ID, "bot_id": BOT_ID}


def open_connection(slack, args):
    return {"url": slack.sockets.url}


def get_user_info(slack, args):
    user = slack.workspace.users.get(args["user"])
    require_condition(user, "", "user_not_found")
    fields = user.serialize(with_email="users:read.email" in slack.scopes)
    return {"user": fields | ({"locale": user.locale} if args.get("include_locale") else {})}


def find_user_by_email(slack, args):
    users = slack.workspace.users.values()
    matches = [user for user in users if (user.email or "").lower() == args["email"].lower()]
    require_condition(matches, "", "users_not_found")
    return {"user": matches[0].serialize(with_email=True)}


def list_group_members(slack, args):
    require_condition(args["usergroup"] in slack.workspace.user_groups, "", "no_such_subteam")
    return {"users": [user.id for user in slack.workspace.user_groups[args["usergroup"]]]}


def get_conversation_info(slack, args):
    channel = get_visible_channel(slack, args["channel"])
    slack.require_scope(channel.get_scope("read"))
    return {"channel": channel.serialize()}


def open_conversation(slack, args):
    workspace, member_ids = slack.workspace, set(args["users"].split(","))
    require_condition(member_ids <= workspace.users.keys(), "", "user_not_found")
    require_condition(
        not any(workspace.users[user_id].is_deactivated for user_id in member_ids),
        "",
        "user_disabled",
    )
    require_condition(len(member_ids) <= 8, "", "too_many_users")
    if len(member_ids) == 1:
        channel = workspace.get_dm_channel(*member_ids)
    else:
        channel = workspace.find_group_dm(member_ids) or workspace.add_channel(
            "mpdm", "mpim", member_ids=member_ids
        )
    slack.require_scope(channel.get_scope("write"))
    return {"channel": {"id": channel.id}}


def list_conversation_replies(slack, args):
    channel = _get_readable_channel(slack, args)
    require_condition(args["ts"] in channel.messages, "", "thread_not_found")
    parent = channel.messages[args["ts"]]
    replies = _filter_by_time_range(slack.workspace.list_replies(channel, parent.ts), args)
    return _paginate_messages(slack, replies, args, leading_messages=[parent])


def list_conversation_history(slack, args):
    messages = reversed(_get_readable_channel(slack, args).messages.values())
    top_level_messages = [
        message for message in messages if not message.thread_ts and not message.ephemeral_user_id
    ]
    return _paginate_messages(slack, _filter_by_time_range(top_level_messages, args), args)


def _get_readable_channel(slack, args):
    channel = get_joined_channel(slack, args["channel"])
    slack.require_scope(channel.get_scope("history"))
    return channel


def _filter_by_time_range(messages, args):
    oldest, latest = str(args.get("oldest") or "0"), str(args.get("latest") or "9")
    inclusive_bounds = (oldest, latest) if args.get("inclusive") else ()
    return [
        message
        for message in messages
        if oldest < message.ts < latest or message.ts in inclusive_bounds
    ]


def _paginate_messages(slack, messages, args, leading_messages=()):
    start = int(args.get("cursor") or 0)
    end = start + min(int(args.get("limit") or 100), slack.page_size)
    with_metadata = args.get("include_all_metadata")
    page = [*leading_messages, *messages[start:end]]
    return {
        "messages": [slack.workspace.serialize_message(message, with_metadata) for message in page],
        "has_more": end < len(messages),
        "response_metadata": {"next_cursor": str(end) if end < len(messages) else ""},
    }


def get_permalink(slack, args):
    message = find_message(get_visible_channel(slack, args["channel"]), args["message_ts"])
    link = f"https://example.slack.com/archives/{message.channel}/p{message.ts.replace('.', '')}"
    thread_query = (
        f"?thread_ts={message.thread_ts}&cid={message.channel}" if message.thread_ts else ""
    )
    return {"channel": message.channel, "permalink": link + thread_query}


def get_file_info(slack, args):
    require_condition(args["file"] in slack.workspace.files, "", "file_not_found")
    return {"file": slack.workspace.files[args["file"]].serialize()}


def add_reaction(slack, args):
    message = find_message(get_joined_channel(slack, args["channel"]), args["timestamp"])
    require_condition(args["name"] not in message.reactions, "", "already_reacted")
    message.reactions.add(args["name"])
    return {}


def remove_reaction(slack, args):
    message = find_message(get_joined_channel(slack, args["channel"]), args["timestamp"])
    require_condition(args["name"] in message.reactions, "", "no_reaction")
    message.reactions.remove(args["name"])
    return {}


def set_session_status(slack, args):
    require_condition(
        args["status"] in SESSION_STATUSES,
        f"status {args['status']!r} is not one of {SESSION_STATUSES}",
        "invalid_arguments",
    )
    slack.workspace.session_statuses[_get_session_key(slack, args)].append(args["status"])
    return {}


def _get_session_key(slack, args):
    channel, thread_ts = get_joined_channel(slack, args["channel_id"]), args.get("thread_ts")
    require_condition(thread_ts is None or thread_ts in channel.messages, "", "thread_not_found")
    return channel.id, thread_ts


def set_suggested_prompts(slack, args):
    prompts = args["prompts"]
    are_prompts_valid = all(prompt.get("title") and prompt.get("message") for prompt in prompts)
    require_condition(
        len(prompts) <= 4 and are_prompts_valid,
        "prompts must have at most 4 items, each with a title and a message",
        "invalid_arguments",
    )
    slack.workspace.suggested_prompts[get_joined_channel(slack, args["channel_id"]).id] = prompts
    return {}


def _consume_trigger(slack, args):
    """Invalidate the single-use `trigger_id`, and return the id of its user."""
    require_condition(
        args["view"].get("type") == "modal", "view.type must be 'modal'", "invalid_arguments"
    )
    require_condition(args["trigger_id"] in slack.workspace.trigger_ids, "", "exchanged_trigger_id")
    user_id, issued_at = slack.workspace.trigger_ids.pop(args["trigger_id"])
    require_condition(
        time.monotonic() - issued_at <= slack.trigger_ttl_seconds, "", "expired_trigger_id"
    )
    return user_id


def open_view(slack, args):
    user_id = _consume_trigger(slack, args)
    view = slack.workspace.show_view(user_id, args["view"])
    slack.workspace.modals[user_id] = [view]
    return {"view": serialize_view(view)}


def update_view(slack, args):
    modals = [view for stack in slack.workspace.modals.values() for view in stack]
    matches = [view for view in modals if view.id == args["view_id"]]
    require_condition(matches, "", "not_found")
    require_condition(args.get("hash") in (None, matches[0].hash), "", "hash_conflict")
    return {
        "view": serialize_view(
            slack.workspace.show_view(matches[0].user_id, args["view"], matches[0])
        )
    }


def publish_view(slack, args):
    user_id = args["user_id"]
    require_condition(
        slack.manifest["features"].get("app_home", {}).get("home_tab_enabled"), "", "not_enabled"
    )
    require_condition(
        args["view"].get("type") == "home", "view.type must be 'home'", "invalid_arguments"
    )
    slack.workspace.home_views[user_id] = slack.workspace.show_view(user_id, args["view"])
    return {"view": serialize_view(slack.workspace.home_views[user_id])}


# Method name -> (handler, required scope, required arguments separated by spaces).
METHODS = {
    "auth.test": (get_auth_identity, None, ""),
    "apps.connections.open": (open_connection, None, ""),
    "users.info": (get_user_info, "users:read", "user"),
    "users.lookupByEmail": (find_user_by_email, "users:read.email", "email"),
    "usergroups.users.list": (list_group_members, "usergroups:read", "usergroup"),
    "conversations.info": (get_conversation_info, None, "channel"),
    "conversations.open": (open_conversation, None, "users"),
    "conversations.replies": (list_conversation_replies, None, "channel ts"),
    "conversations.history": (list_conversation_history, None, "channel"),
    "chat.postMessage": (chat.post_message, "chat:write", "channel"),
    "chat.postEphemeral": (chat.post_ephemeral, "chat:write", "channel user"),
    "chat.update": (chat.update_message, "chat:write", "channel ts"),
    "chat.delete": (chat.delete_message, "chat:write", "channel ts"),
    "chat.startStream": (chat.start_stream, "chat:write", "channel thread_ts"),
    "chat.appendStream": (chat.append_stream, "chat:write", "channel ts"),
    "chat.stopStream": (chat.stop_stream, "chat:write", "channel ts"),
    "chat.getPermalink": (get_permalink, None, "channel message_ts"),
    "files.info": (get_file_info, "files:read", "file"),
    "reactions.add": (add_reaction, "reactions:write", "channel timestamp name"),
    "reactions.remove": (remove_reaction, "reactions:write", "channel timestamp name"),
    "agents.sessions.setStatus": (set_session_status, "chat:write", "channel_id status"),
    "assistant.threads.setSuggestedPrompts": (
        set_suggested_prompts,
        "assistant:write",
        "channel_id prompts",
    ),
    "views.open": (open_view, None, "trigger_id view"),
    "views.update": (update_view, None, "view_id view"),
    "views.publish": (publish_view, None, "user_id view"),
    "response_url": (chat.handle_response_url, None, "url"),
}
