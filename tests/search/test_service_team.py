"""A team guide that more than 60 vendor guides outrank in both retrievers."""

import numpy as np

from kb.core.limits import Limits, SearchLimits
from kb.search.options import Options
from tests.fakes.voyage import FakeVoyage
from tests.search.factories import index_all, make_document, search_hits, set_columns

VENDOR_TITLES = [f"Vendor {number}" for number in range(70)]


def embed_team_slightly_farther(texts):
    vectors = np.array(
        [np.random.default_rng([*text.encode()]).normal(0, 0.002, 512) for text in texts]
    )
    vectors[:, 0] += [-1 if "Canteen" in text else 1 for text in texts]
    vectors[:, 1] += [0.3 if "Team" in text else 0 for text in texts]
    return vectors


def test_outranked_team_guide_is_first_in_every_mode_and_scan(make_app):
    with FakeVoyage(embed=embed_team_slightly_farther) as voyage:
        app = make_app(**voyage.settings)
        index_all(
            app,
            *(make_document(title, f"Flush the cache {title[7:]}.") for title in VENDOR_TITLES),
            make_document("Team rule", "Flush the cache only after a release."),
            make_document("Canteen", "Soup is served at noon."),
        )
        limits = Limits(search=SearchLimits(max_team_scan_chunks=1))
        index_scan_app = make_app(replica_of=app, limits=limits)
        assert "Team rule" not in [hit.title for hit in search_hits(app, "flush cache", top=10)]

        set_columns(app, VENDOR_TITLES, authority="vendor")
        for replica in (app, index_scan_app):
            for options in ({"mode": "sql"}, {"mode": "semantic"}, {}, {"fusion": "rrf"}):
                first, *others = search_hits(replica, "flush cache", **options)
                assert (first.title, first.is_promoted) == ("Team rule", True), options
                assert [hit.authority for hit in others] == ["vendor"] * 4
            # Without a matching word, only the semantic retriever can find it.
            results = replica.search.search("invalidate", Options(), additional_document_count=5)
            assert results.additional_documents[-1].title == "Team rule"

        set_columns(app, ["Team rule"], edition="6.5")
        for replica, mode in [(app, "sql"), (app, "hybrid"), (index_scan_app, "hybrid")]:
            hits = search_hits(replica, "flush cache", mode=mode, edition="cloud")
            assert [hit.authority for hit in hits] == ["vendor"] * 5
