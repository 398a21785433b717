"""Handlers of the Web API methods that write messages, and of `response_url` requests."""

import time

from tests.fakes.slack.limits import SlackError, check_message, require_condition
from tests.fakes.slack.workspace import BOT_ID, BOT_USER_ID

MAX_RESPONSE_URL_USES, RESPONSE_URL_TTL_SECONDS = 5, 30 * 60
STREAM_ERRORS = {"stopped_by_user": "stopped_by_user"}


def get_visible_channel(slack, channel_id):
    channel = slack.workspace.channels.get(channel_id)
    if not channel or not (channel.has_bot or channel.kind == "channel"):
        raise SlackError("channel_not_found")
    return channel


def get_joined_channel(slack, channel_id):
    channel = get_visible_channel(slack, channel_id)
    require_condition(channel.has_bot, "", "not_in_channel")
    return channel


def find_message(channel, ts):
    message = channel.messages.get(ts)
    require_condition(message and not message.ephemeral_user_id, "", "message_not_found")
    return message


def _get_writable_channel(slack, channel_id):
    if user := slack.workspace.users.get(channel_id):
        require_condition(not user.is_deactivated, "", "user_disabled")
        return slack.workspace.get_dm_channel(user.id)
    can_post_without_joining = "chat:write.public" in slack.scopes
    get_channel = get_visible_channel if can_post_without_joining else get_joined_channel
    channel = get_channel(slack, channel_id)
    require_condition(not channel.is_archived, "", "is_archived")
    return channel


def _get_bot_message(slack, args, error_code):
    message = find_message(get_visible_channel(slack, args["channel"]), args["ts"])
    require_condition(message.user == BOT_USER_ID, "", error_code)
    return message


def _parse_metadata(args):
    metadata = args.get("metadata")
    is_valid = metadata is None or (
        isinstance(metadata.get("event_type"), str)
        and isinstance(metadata.get("event_payload"), dict)
    )
    require_condition(
        is_valid,
        "metadata requires a string event_type and an object event_payload",
        "invalid_metadata_format",
    )
    return metadata


def _parse_content(args):
    text, blocks = args.get("text") or "", args.get("blocks") or []
    if markdown := args.get("markdown_text"):
        require_condition(not text and not blocks, "", "markdown_text_conflict")
        blocks = [{"type": "markdown", "text": markdown}]
    check_message(text, blocks)
    return text, blocks


def _create_message(slack, channel, args, ephemeral_user_id=None):
    parent = channel.messages.get(args.get("thread_ts"))  # Slack ignores an unknown thread_ts
    message = slack.workspace.add_message(
        channel,
        BOT_USER_ID,
        *_parse_content(args),
        thread_ts=parent and (parent.thread_ts or parent.ts),
        ephemeral_user_id=ephemeral_user_id,
        bot_id=BOT_ID,
        metadata=_parse_metadata(args),
        is_unfurl_enabled=args.get("unfurl_links") is not False
        or args.get("unfurl_media") is not False,
    )
    slack.send_echo_event(message)
    return message


def _build_message_response(slack, message):
    serialized_message = slack.workspace.serialize_message(message, with_metadata=True)
    return {"channel": message.channel, "ts": message.ts, "message": serialized_message}


def post_message(slack, args):
    return _build_message_response(
        slack, _create_message(slack, _get_writable_channel(slack, args["channel"]), args)
    )


def post_ephemeral(slack, args):
    channel = _get_writable_channel(slack, args["channel"])
    require_condition(channel.has_member(args["user"]), "", "user_not_in_channel")
    return {"message_ts": _create_message(slack, channel, args, ephemeral_user_id=args["user"]).ts}


def update_message(slack, args):
    message = _get_bot_message(slack, args, "cant_update_message")
    require_condition(not message.is_streaming, "", "streaming_state_conflict")
    require_condition(
        len(args.get("text") or "") <= 4000, "text exceeds 4,000 characters", "msg_too_long"
    )
    content = _parse_content(args)
    # A stream is stored as rich text, which only rich text can replace.
    has_rich_text = any(block["type"] in ("markdown", "rich_text") for block in content[1])
    require_condition(
        has_rich_text or not message.stream_state or not content[1], "", "block_mismatch"
    )
    message.metadata = _parse_metadata(args) or message.metadata
    _replace_content(slack, message, *content)
    return _build_message_response(slack, message)


def _replace_content(slack, message, text, blocks):
    message.add_version(text, slack.workspace.add_block_ids(blocks))
    slack.send_echo_event(message)


def delete_message(slack, args):
    message = _get_bot_message(slack, args, "cant_delete_message")
    del slack.workspace.channels[message.channel].messages[message.ts]
    return {"channel": message.channel, "ts": message.ts}


def start_stream(slack, args):
    channel = _get_writable_channel(slack, args["channel"])
    require_condition(args["thread_ts"] in channel.messages, "", "thread_not_found")
    if channel.kind != "im":
        for argument_name in ("recipient_user_id", "recipient_team_id"):
            require_condition(args.get(argument_name), "", f"missing_{argument_name}")
        user = slack.workspace.users.get(args["recipient_user_id"])
        require_condition(user and user.team_id == args["recipient_team_id"], "", "user_not_found")
    text, blocks = _build_stream_content("", args)
    message = slack.workspace.add_message(
        channel,
        BOT_USER_ID,
        text,
        blocks,
        thread_ts=args["thread_ts"],
        bot_id=BOT_ID,
        stream_state="open",
    )
    slack.send_echo_event(message)
    return {"channel": channel.id, "ts": message.ts}


def append_stream(slack, args):
    message = _get_open_stream(slack, args)
    require_condition(
        args.get("markdown_text") or args.get("chunks"),
        "markdown_text or chunks is required",
        "no_text",
    )
    message.add_version(*_build_stream_content(_get_markdown(message), args))
    return {"channel": message.channel, "ts": message.ts}


def stop_stream(slack, args):
    message = _get_open_stream(slack, args)
    content = _build_stream_content(_get_markdown(message), args, args.get("blocks") or [])
    message.metadata = _parse_metadata(args)
    _replace_content(slack, message, *content)
    message.stream_state = "stopped"
    if status := args.get("session_status"):
        slack.workspace.session_statuses[message.channel, message.thread_ts].append(status)
    return _build_message_response(slack, message)


def _get_open_stream(slack, args):
    message = _get_bot_message(slack, args, "message_not_owned_by_app")
    error_code = STREAM_ERRORS.get(message.stream_state, "message_not_in_streaming_state")
    require_condition(message.is_streaming, "", error_code)
    return message


def _get_markdown(message):
    return message.blocks[0]["text"] if message.blocks else ""


def _build_stream_content(markdown, args, trailing_blocks=()):
    """Return a stream's text and blocks after appending the content of `args` to `markdown`."""
    has_text_and_chunks = args.get("markdown_text") and args.get("chunks")
    require_condition(not has_text_and_chunks, "", "cannot_provide_both_markdown_text_and_chunks")
    markdown += args.get("markdown_text") or ""
    for chunk in args.get("chunks") or ():
        if chunk.get("type") == "markdown_text":
            markdown += chunk["text"]
        else:
            is_supported_type = chunk.get("type") in ("task_update", "plan_update")
            require_condition(
                is_supported_type and 0 < len(chunk["title"]) <= 256, str(chunk), "invalid_chunks"
            )
    blocks = [*([{"type": "markdown", "text": markdown}] if markdown else []), *trailing_blocks]
    if blocks:
        check_message("", blocks)
    return "", blocks


def handle_response_url(slack, args):
    """Handle a POST to a `response_url`, which ignores the channel's posting restrictions."""
    response_url = slack.workspace.response_urls[args["url"]]
    require_condition(
        time.monotonic() - response_url.issued_at < RESPONSE_URL_TTL_SECONDS, "", "expired_url"
    )
    require_condition(response_url.use_count < MAX_RESPONSE_URL_USES, "", "used_url")
    block_types = {block["type"] for block in args.get("blocks") or ()}
    require_condition(not block_types & slack.unsupported_response_blocks, "", "internal_error")
    response_url.use_count += 1
    # Only a block action's URL has an original message. `replace_original` defaults to true.
    if response_url.original_message and args.get("delete_original"):
        response_url.channel.messages.pop(response_url.original_message.ts, None)
    elif response_url.original_message and args.get("replace_original", True):
        _replace_content(slack, response_url.original_message, *_parse_content(args))
    else:
        post_response(slack, response_url, args)
    return {}


def post_response(slack, response_url, args):
    is_public = args.get("response_type") == "in_channel"
    _create_message(
        slack,
        response_url.channel,
        args,
        ephemeral_user_id=None if is_public else response_url.user_id,
    )
