from kb.search.guide_reader import OMITTED_STEPS_NOTICE, align_to_procedure
from kb.search.options import Options
from tests.answer.helpers import add_guide

FILLER = "Background text. " * 50


def build_steps(prefix, count, number=None):
    """Each step has about 300 characters, so a chunk has three."""
    return "\n".join(
        f"{number or index}. Do {prefix}{index}x. " + "Then wait. " * 26
        for index in range(1, count + 1)
    )


def test_passage_does_not_start_in_the_middle_of_a_procedure(make_app, voyage):
    app = make_app(**voyage.settings)
    sections = [
        f"# Numbered\n\n{build_steps('first', 2)}\n\n"
        f"To flush:\n\n{build_steps('numbered', 9)}An okapi.",
        f"# Ones\n\n{FILLER}\n\nTo purge:\n\n{build_steps('ones', 9, number=1)}A lemur.",
        f"# After\n\nA zebra. {FILLER}",
        f"# Long\n\n{build_steps('long', 30)}A tapir.",
        f"# Prose\n\n{FILLER}\n\n{FILLER}\n\nA giraffe. {FILLER}",
    ]
    add_guide(app, "Procedures", "\n\n".join(sections))

    def find_passage(query):
        [hit] = app.search.search(query, Options(mode="sql", top=1)).hits
        with app.database.connect() as connection:
            aligned_hit = align_to_procedure(connection, hit)
        assert aligned_hit.text[slice(*aligned_hit.match)] == hit.text[slice(*hit.match)]
        return hit.text, aligned_hit.text

    for query, expected_start in [
        ("okapi", "To flush:\n\n1. Do numbered1x."),
        ("lemur", "To purge:\n\n1. Do ones1x."),
        ("zebra", "# After"),
        ("tapir", OMITTED_STEPS_NOTICE),
    ]:
        original_text, text = find_passage(query)
        assert text != original_text
        assert text.startswith(expected_start)
    assert len(set(find_passage("giraffe"))) == 1
