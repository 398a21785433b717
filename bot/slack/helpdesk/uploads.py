"""The form to upload files, and the message that reports their ingestion."""

import time
from collections.abc import Sequence

from bot.slack.api import files
from bot.slack.api.conversations import Payload
from bot.slack.helpdesk import home
from bot.slack.helpdesk.router import BlockAction, HelpdeskRouter, ViewSubmission, describe_error
from bot.slack.rendering import action_ids, messages, modals
from bot.slack.rendering.blocks import build_context, truncate_text
from bot.slack.rendering.modals import FieldError, View
from kb import parsers
from kb.connectors.base import describe_unsupported_type
from kb.core.i18n import N_, _, ngettext
from kb.documents import catalog
from kb.helpdesk.audit_log import Curator
from kb.ingest.jobs.status import Job

_TITLE, _FORM = N_("Upload files"), "desk_upload_files"
_JOB_TIMEOUT_SECONDS = 15 * 60
_DOWNLOAD_TIMEOUT_SECONDS = 5 * 60


def register_listeners(router: HelpdeskRouter) -> None:
    router.register_action(action_ids.UPLOAD, _TITLE, _show_upload_form)
    router.register_submission(_FORM, _accept_upload)


def build_upload_form(existing_categories: Sequence[str]) -> View:
    hint = _("Markdown, text, HTML, PDF, Word, PowerPoint, spreadsheets, scans, or a ZIP of them")
    blocks = [
        build_context(_("Everyone who can ask me will find what is in these files.")),
        modals.build_input("files", _("Files"), {"type": "file_input", "max_files": 10}, hint=hint),
        modals.build_category_input("", existing_categories),
    ]
    return modals.build_form(_FORM, _(_TITLE), _("Upload"), blocks)


def _show_upload_form(router: HelpdeskRouter, action: BlockAction) -> View:
    router.authorize_curator(action.user_id)
    with router.application.database.connect() as connection:
        return build_upload_form(catalog.list_categories(connection))


def _accept_upload(router: HelpdeskRouter, submission: ViewSubmission) -> View:
    curator = router.authorize_curator(submission.user_id)
    selected_files = [
        files.resolve_file(router.client, file) for file in submission.values["files"]
    ]
    for name in map(files.get_file_name, selected_files):
        if not parsers.is_supported_file(name):
            raise FieldError(
                "files", f"{truncate_text(name, 100)}: {describe_unsupported_type(name)}"
            )
    # One download at a time, since each file may be as large as `MAX_FILE_BYTES`.
    router.download_executor.submit(
        lambda: _ingest_files(router, curator, selected_files, submission.values["category"]),
        selected_files,
    )
    return modals.build_notice_modal(
        _(_TITLE), _("I am reading them, and will send you a message when they are in.")
    )


def _ingest_files(
    router: HelpdeskRouter, curator: Curator, selected_files: list[Payload], category: str
) -> None:
    job_ids, results = [], []
    for file in selected_files:
        name = files.get_file_name(file)
        try:
            data = files.download_file(
                router.client, file, parsers.MAX_FILE_BYTES, _DOWNLOAD_TIMEOUT_SECONDS
            )
            job_ids.append(router.application.curation.upload_file(curator, name, data, category))
            del data  # before the next download
        except Exception as error:
            results.append(_format_failure(name, describe_error(error)))
    home.refresh_home(router, curator.id)
    router.task_executor.try_submit(lambda: _report_results(router, curator, job_ids, results))


def _report_results(
    router: HelpdeskRouter, curator: Curator, job_ids: list[int], results: list[str]
) -> None:
    deadline = time.monotonic() + _JOB_TIMEOUT_SECONDS
    results += [_format_job_result(_wait_for_job(router, job_id, deadline)) for job_id in job_ids]
    summary = messages.build_notice("\n".join(truncate_text(result, 280) for result in results))
    router.client.chat_postMessage(channel=curator.id, **summary.content_without_previews)


def _wait_for_job(router: HelpdeskRouter, job_id: int, deadline: float) -> Job:
    """Return the job once it finishes, the monotonic `deadline` passes or `router` closes."""
    while not (job := router.application.ingest.get_job(job_id)).finished_at:
        if time.monotonic() > deadline or router.closing_event.wait(0.5):
            break
    return job


def _format_job_result(job: Job) -> str:
    if not job.finished_at:
        return _("{name} is still waiting to be read. `aem-kb jobs` follows it.").format(
            name=job.name
        )
    if not job.guide_ids:
        return _format_failure(job.name, job.error)
    guide_count = len(job.guide_ids)
    result = ngettext(
        "{name} is searchable: {count} guide.", "{name} is searchable: {count} guides.", guide_count
    ).format(name=job.name, count=guide_count)
    if job.report.failed:
        result += " " + _("Left out: {reason}").format(reason=job.report.first_failure)
    return result


def _format_failure(name: str, reason: str | None) -> str:
    return _("{name} was not added. {reason}").format(name=name, reason=reason)
