"""Action and block ids that several modules use.

The values must not change, because messages that were already posted contain them.
"""

EXPLAIN_RESULTS = "why_results"
RATE_ANSWER = "desk_rate"
ESCALATE = "desk_ask_person"
SET_MODE = "desk_set_mode"
WRITE_GUIDE = "desk_write_guide"
EDIT_GUIDE = "desk_edit_guide"
DISMISS_GAP = "desk_dismiss_gap"
FIND_GUIDE = "desk_find_guide"
REVIEW_GUIDE = "desk_review_guide"
EDIT_OWNER = "desk_edit_owner"
FIND_ERROR = "desk_find_error"
UPLOAD = "desk_upload"
UNDO = "desk_undo"
OLDER_CHANGES = "desk_older_changes"

FOOTER_BLOCK_ID = "answer_footer"  # this block is skipped when a thread is read
NO_VALUE = "-"  # Slack rejects an empty button value
