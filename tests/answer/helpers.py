import json
from io import BytesIO

from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont, ImageOps

from kb.answer.question_log import StoredQuestion
from kb.answer.request import AnswerRequest
from kb.answer.types import Image, ResetEvent, TextDeltaEvent
from kb.core.identity import Principal
from kb.documents import catalog
from kb.documents.types import Document

CREATE_PAGE_QUESTION = "How do I create a page in AEM?"
PASSWORD = "Tr0ub4" + "dor-x9Kq"


def stream_answer(app, text, user_id=None, **request_fields):
    return app.answers.stream_answer(AnswerRequest(text, **request_fields), Principal(user_id))


def collect_events(app, text, **request_fields):
    return list(stream_answer(app, text, **request_fields))


def ask_question(app, text, **request_fields):
    return collect_events(app, text, **request_fields)[-1]


def get_streamed_text(events):
    """Return the text that a client displays after `events`."""
    text = ""
    for event in events:
        if isinstance(event, TextDeltaEvent | ResetEvent):
            text = text + event.text if isinstance(event, TextDeltaEvent) else ""
    return text


def claim_question(app):
    """Queue `CREATE_PAGE_QUESTION` as Slack does, and return its lease."""
    app.question_queue.enqueue_question(StoredQuestion(entry_point="dm", text=CREATE_PAGE_QUESTION))
    [lease] = app.question_queue.claim_questions(1)
    return lease


def add_guide(app, title, content, **fields):
    """Index a guide. Return its id as Claude sees it."""
    fields = {"source": "wiki", "path": title, "origin": "folder", "category": "Wiki"} | fields
    list(app.indexer.index_documents([Document(title=title, content=content, **fields)]))
    with app.database.connect() as connection:
        return str(catalog.find_stored_guide_by_path(connection, "wiki", fields["path"]).id)


def add_error_guide(app, title, solution, **fields):
    row = {"error_code": "", "title": title, "solution": solution} | fields
    app.error_guides.save_error_guides([row])


def list_titles(request):
    return [result["title"] for result in request.search_results]


def serialize_messages(request):
    """Return everything in `request` except the system prompt and the tools."""
    return json.dumps(request["messages"], ensure_ascii=False)


def draw_screenshot(*texts, colors=("white", "black"), panel=None, **save_options):
    """Draw a heading at (20, 20), and each of `texts`, given as (left, top, text).

    `colors` are the background and the foreground. If the box `panel` is given, only it has that
    background, and the rest of the page is inverted.
    """
    background, foreground = colors
    image, font = Pillow.new("RGB", (640, 260), background), ImageFont.load_default(18)
    if panel:
        image = ImageOps.invert(image)
        image.paste(background, panel)
    canvas = ImageDraw.Draw(image)
    canvas.text((20, 20), "Replication agent settings", background if panel else foreground, font)
    for left, top, text in texts:
        canvas.text((left, top), text, foreground, font)
    image.save(output := BytesIO(), "PNG", **save_options)
    return Image("image/png", output.getvalue())


def has_text_at(data, left, top):
    return len(Pillow.open(BytesIO(data)).crop((left, top, left + 150, top + 22)).getcolors()) > 2
