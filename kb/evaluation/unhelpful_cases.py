"""Export of the questions that got a thumbs-down, as cases for `aem-kb eval --answers`."""

import shutil
from pathlib import Path

from sqlalchemy import text

from kb.core.settings import Settings
from kb.evaluation.dataset import DatasetRow, parse_rows
from kb.parsers.encoding import decode_text
from kb.storage.database import Database

# As in gaps, a private question is included only if its author disclosed it.
_SELECT_UNHELPFUL_QUESTIONS = text("""
    SELECT concat('edition:' || (options ->> 'edition') || ' ', text) AS question,
           string_agg(DISTINCT reason, E'\\n') AS feedback
    FROM ratings JOIN questions ON id = question_id
    WHERE NOT helpful AND text <> '' AND created_at >= :since
      AND (NOT private OR id IN (SELECT question_id FROM disclosures))
    GROUP BY 1 ORDER BY min(created_at)
""")


def append_unhelpful_cases(database: Database, settings: Settings, file: Path) -> int:
    """Add the retained questions that `file` lacks, oldest first, and return their number.

    `file` is created if necessary. Raises `InvalidInputError` if it contains anything but cases.
    """
    data = file.read_bytes() if file.exists() else b""
    existing_questions = {row.question for row in parse_rows(data).values()}
    parameters = {"since": settings.get_retention_cutoff()}
    with database.connect() as connection:
        rows = connection.execute(_SELECT_UNHELPFUL_QUESTIONS, parameters).mappings().all()
    new_lines = [
        case.model_dump_json(exclude_none=True)
        for case in (DatasetRow(**row) for row in rows)
        if case.question not in existing_questions
    ]
    if new_lines:
        # The file is rewritten, because it may have another encoding or no final line break.
        lines = filter(None, [decode_text(data).strip(), *new_lines])
        temporary_file = file.with_name(f".{file.name}.tmp")
        temporary_file.write_text("\n".join(lines) + "\n", encoding="utf-8")
        if file.exists():
            shutil.copymode(file, temporary_file)
        temporary_file.replace(file)
    return len(new_lines)
