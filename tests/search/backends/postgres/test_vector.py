import numpy as np
import pytest

from kb.core.limits import Limits, SearchLimits
from tests.fakes.voyage import FakeVoyage
from tests.search.factories import (
    index_all,
    make_document,
    query_scalar,
    search_hits,
)


def embed_in_clusters(texts):
    """Place the query's vector among the common guides, far from the rare ones."""
    vectors = np.array(
        [np.random.default_rng([*text.encode()]).normal(0, 0.03, 512) for text in texts]
    )
    vectors[:, 0] += [0.5 if "rare" in text.lower() else 3 for text in texts]
    return vectors


@pytest.mark.parametrize(
    "max_exact_scan_chunks",
    [0, SearchLimits.max_exact_scan_chunks],
    ids=["index", "exact scan"],
)
def test_semantic_search_is_complete_with_filter_and_after_deletions(
    make_app, max_exact_scan_chunks
):
    limits = Limits(search=SearchLimits(max_exact_scan_chunks=max_exact_scan_chunks))
    with FakeVoyage(embed=embed_in_clusters) as voyage:
        app = make_app(limits=limits, **voyage.settings)
        # The planner would otherwise not use the index for such a small table.
        with app.database.transaction() as connection:
            connection.exec_driver_sql(
                f"ALTER DATABASE {app.database.engine.url.database} SET enable_sort = off"
            )
        app.database.engine.dispose()
        rare_results = index_all(
            app,
            *(
                make_document(f"Rare {number}", f"r{number}x s{number}x", category="Rare")
                for number in range(50)
            ),
        )
        index_all(
            app,
            *(make_document(f"Common {number}", f"c{number}x d{number}x") for number in range(300)),
        )
        guide_ids = tuple(result.guide_id for result in rare_results)
        options = {"mode": "semantic", "top": 50, "floor": 0}
        hits = search_hits(app, "near", category="Rare", **options)
        assert {hit.guide_id for hit in hits} == set(guide_ids)
        assert len(search_hits(app, "near", document_ids=guide_ids[:20], **options)) == 20
        assert search_hits(app, "near", document_ids=(), **options) == ()
        query_scalar(
            app, "UPDATE aem_guides SET edition = '6.5' WHERE category = 'General' RETURNING id"
        )
        hits = search_hits(app, "near", edition="cloud", **options)
        assert {hit.guide_id for hit in hits} == set(guide_ids)
        query_scalar(app, "DELETE FROM aem_guides WHERE category = 'General' RETURNING id")
        assert len(search_hits(app, "near", **options)) == 50
