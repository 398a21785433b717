import random

import pytest

from kb.core.edition_mentions import (
    find_mentioned_editions,
    find_title_edition,
    remove_edition_mentions,
)
from kb.core.editions import ALL_EDITIONS, parse_edition, parse_editions

CLASSIC, CLOUD, BOTH, NEITHER = frozenset({"6.5"}), frozenset({"cloud"}), ALL_EDITIONS, frozenset()

LABELS = {
    CLASSIC: "6.5|6,5|６．５|6.5.|6.5.21|v6.5|AEM6.5|aem-65|6.5 LTS|6.5 SP21|6.x|6.4|6.3, 6,4, 6.5"
    "|AEM 6.3|On-Premise|AMS|Managed Services|オンプレミス|6.5 only|Experience Manager 6.5 Assets"
    "|Experience Manager Cloud Manager,Experience Manager 6.5|本地部署|6.5 SP12+|6.5.12+",
    CLOUD: "cloud| Cloud |cloud-service|cloud_services|AEMaaCS|AEM CS|クラウド|Cloud only"
    "|Experience Manager as a Cloud Service,Experience Manager|云服务|nube|Cloud prod",
    BOTH: "both|All|any version|beide|両方|6.5 / Cloud|Cloud and 6.5|6.4, 6.5, cloud-service|6.5+"
    "|6.5 and later|AMS & AEMaaCS|6.5 + Cloud|Cloud 6.5|>= 6.5|6.5 / Cloud DE",
    NEITHER: "|2.1|6|6.1|16.5|1.6.5|6.55|2nd|Experience Manager|Cloud Manager|Creative Cloud"
    "|Experience Cloud Services,Experience Manager|Photoshop 6.5|not 6.5|all authors|n/a"
    "|cloud team|Sales Cloud|Node 20 LTS|CS agents|iCloud, Cloudflare",
}
QUESTIONS = {
    CLASSIC: [
        "how do I flush the cache on 6.5?",
        "AEM6.5.21 replication",
        "we run AEM 6.4",
        "dispatcher flush 6.5 LTS",
        "it is not working on 6.5",
        "why is the button not in 6.5?",
        "we're on 6.5, not on cloud",
        "we don't use AEMaaCS",
        "Cloud Manager pipeline on AMS",
        "our on-prem instance is slow",
        "upgrading to 6.5 SP22",
        "how do I move a page on 6.5",
        "Cloud Services tab in AEM 6.5",
        "Wie geht das in AEM 6,5, nicht Cloud?",
        "ＡＥＭ６．５でキャッシュを消すには",
        "クラウド版ではなく6.5です",
        "replication queue blocked 6.5",
        "and what about 6.5?",
        "using aem65",
        "an old on-prem 6.5 server is slow",
        "Nous sommes en version 6.5",
        "本地部署的AEM怎么重启？",
        "我们不是云版本，是6.5",
    ],
    CLOUD: [
        "flush on AEMaaCS? (not 6.5)",
        "AEM as a Cloud Service logs",
        "where are the logs on cloud?",
        "in Cloud Service, how do I deploy",
        "our cloud environment is slow",
        "steps for cloud, not for 6.5",
        "we are no longer on 6.5",
        "a 6.5 MB upload fails on *AEM Cloud*",
        "Wie geht das auf AEM Cloud statt 6.5?",
        "sur AEMaaCS, pas 6.5",
        "en AEM Cloud, no 6.5",
        "6.5ではなくクラウド版の手順",
        "We moved to AEMaaCS last year. Where are the logs?",
        "Sur la version cloud, où sont les logs ?",
        "¿Cómo veo los logs en AEM en la nube?",
        "AEM云服务怎么看日志？",
        "AEM 雲端版要怎麼部署？",
        "我们用的不是6.5，是云服务版",
    ],
    BOTH: [
        "moving from 6.5 to cloud",
        "6.5 vs cloud",
        "is it different on-prem and on AEMaaCS?",
        "it works on AEMaaCS but not on 6.5",
        "we migrated from AEM 6.5, where is CRXDE?",
        "how do we prepare for the migration to AEMaaCS?",
        "can I edit the config like in 6.5?",
        "in 6.5 we used to restart it",
        "6.5からの移行について",
        "6.5和云版本有什么区别？",
        "从6.5迁移到云服务要注意什么",
        "The guide is for 6.5, how do I do it for us?",
        "that's not AEMaaCS-specific, is it?",
        "This worked on 6.5 but fails now",
    ],
    NEITHER: [
        "how do I publish a page",
        "the Cloud Manager pipeline failed",
        "AEM Cloud Manager login",
        "sync from Creative Cloud",
        "is 6.5 MB too large? It takes 6.5s, costs $6.5 and is 6.5% of 16.5 or 6.55",
        "Die Datei hat 6,5 MB",
        "on 6.5.2026, see section 6.5",
        "how do I add a cloud service configuration?",
        "create a Cloud Service",
        "is it stored in the cloud?",
        "assets on cloud storage",
        "the tag cloud is empty",
        "The line height should be 6.5",
        "React 6.5 router fails",
        "we use ACS Commons 6.5.0",
        "set the ratio to 6.5:1",
        "The data comes from SAP on-premise.",
        "is AEM cloud-native?",
        "クラウドで画像を共有するには",
        "阿里云的CDN怎么配置？",
        "云服务配置在哪里？",
        "图片大小是6.5兆",
        "connect to our on-prem LDAP",
        "see /content/zeta/cloud and https://example.com/aem-6.5/aemaacs",
    ],
}


@pytest.mark.parametrize("expected", LABELS, ids=lambda editions: "+".join(sorted(editions)))
def test_labels_name_expected_editions(expected):
    labels = LABELS[expected].split("|")
    assert [label for label in labels if parse_editions(label) != expected] == []


def test_label_with_both_editions_parses_to_none():
    assert [parse_edition(label) for label in ("6.5", "Cloud", "both")] == ["6.5", "cloud", None]


@pytest.mark.parametrize("expected", QUESTIONS, ids=lambda editions: "+".join(sorted(editions)))
def test_questions_name_expected_editions(expected):
    assert [text for text in QUESTIONS[expected] if find_mentioned_editions(text) != expected] == []


def test_removing_mentions_keeps_other_products_and_comparisons():
    assert remove_edition_mentions("Cloud Manager on AEM 6.5") == "Cloud Manager on …"
    assert remove_edition_mentions("6.5 vs cloud") == "6.5 vs cloud"


def test_excluded_edition_in_label_is_ignored():
    assert parse_edition("6.5 (not cloud)") == "6.5"
    assert parse_edition("Cloud (not 6.5)") == "cloud"


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("What's new in AEM 6.5", "6.5"),
        ("Replication (6.5)", "6.5"),
        ("Deploying on Cloud", "cloud"),
        ("Migrating to AEM as a Cloud Service", None),
        ("6.5 Environments", None),
        ("Brand book version 6.5", None),
        ("Managed Services", None),
        ("Cloud", None),
    ],
)
def test_title_names_edition_only_with_context(title, expected):
    assert find_title_edition(title) == expected


def test_list_of_labels_names_union_of_their_editions():
    generator = random.Random(1)
    labels = [(label, key) for key in (CLASSIC, CLOUD) for label in LABELS[key].split("|")]
    for _ in range(300):
        sample = generator.sample(labels, 3)
        text = generator.choice([",", ", ", " / ", "; "]).join(label for label, _ in sample)
        assert parse_editions(text) == NEITHER.union(*(key for _, key in sample)), text
