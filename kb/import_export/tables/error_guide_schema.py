"""The columns of the sheet of error guides, and their headings."""

from kb.import_export.tables.schema import EDITED_IN_SLACK, Column, TableSchema, normalize_header

# Each alias is a tier of its own. The columns that lose are kept as extra columns, so a sheet with
# both Fix and Workaround needs no decision from its user.
TABLE_SCHEMA = TableSchema(
    "Error guides",
    [
        Column(
            "error_code",
            "Error Code",
            "code; status code; http status; http code; http status code; error id; error number;"
            "error no; error; exception; fehlercode; code erreur; código; error codes; codes;"
            "status codes; http codes; err code; exceptions; fehlercodes; fehlernummer; statuscode;"
            "code d'erreur; codes d'erreur; código de error; códigos de error; エラーコード;"
            "エラー番号; ステータスコード; コード; 错误代码; 错误码; 錯誤代碼; 状态码",
        ),
        Column(
            "title",
            "Title",
            "error title; error name; name; summary; subject; problem; issue; titel; titre; título;"
            "runbook title; runbook name; alert; alert name; alert symptom; symptom alert;"
            "issue symptom; problem symptom; incident; scenario; known issue; short description;"
            "situation; topic; alarm; störung; fehler; betreff; problème; alerte; problema; alerta;"
            "incidencia; タイトル; 件名; 問題; 事象; アラート; 概要; 标题; 问题; 告警; 標題",
        ),
        Column(
            "symptoms",
            "Symptoms",
            "symptom; what you see; error message; message; error description; description;"
            "symptome; symptômes; síntomas; problem description; issue description; what happens;"
            "what the user sees; what the author sees; what authors see;"
            "what users see; observed behavior; observed behaviour; log message; fehlerbild;"
            "fehlermeldung; beschreibung; symptôme; message d'erreur; síntoma; mensaje de error;"
            "descripción; 症状; 現象; エラーメッセージ; 説明; 现象; 错误信息; 描述; 症狀",
        ),
        Column(
            "solution",
            "Solution",
            "solutions; resolution; fix; how to fix; resolution steps; solution steps;"
            "steps to resolve; steps to fix; remedy; remediation; what to do; steps; workaround;"
            "action; lösung; solución; how to resolve; fix steps; remediation steps; procedure;"
            "recommended action; corrective action; actions; instructions; mitigation; behebung;"
            "abhilfe; maßnahme; maßnahmen; vorgehen; correctif; procédure; resolución;"
            "procedimiento; acción; 解決策; 解決方法; 対処法; 対処方法; 対応方法; 対応手順; 対処;"
            "対応; 対策; 手順; 解决方案; 解决方法; 处理方法; 解決方案",
        ),
        Column(
            "applies_to",
            "Edition",
            "aem edition; editions; applies to; applicable to; applies for; aem version;"
            "aem versions; affected version; affected versions; valid for; gilt für;"
            "s'applique à; édition aem; version aem; edición; aplica a; se aplica a;"
            "versión de aem; エディション; aemバージョン; 対象バージョン; 適用対象;"
            "适用版本; 适用于",
        ),
        Column(
            "reference",
            "ID",
            "runbook id; runbook no; runbook number; rb id; kb id; article id; ref; ref no;"
            "reference id; reference number; identifier; kennung; identifiant; identificador;"
            "管理番号; 编号; 編號",
        ),
        EDITED_IN_SLACK,
    ],
    required_field_groups=[["title", "symptoms", "error_code"], ["solution"]],
    keeps_extra_columns=True,
)

# These may also head "Production" or a runbook's own version, so the values decide.
_AMBIGUOUS_EDITION_ALIASES = """
    version; versions; platform; aem platform; environment; env; product; aem; hosting; deployment;
    scope; system; flavor; flavour; plattform; umgebung; plateforme; environnement; plataforma;
    entorno; バージョン; 対象; 環境; 対象環境; 版本; 平台; 环境
"""
AMBIGUOUS_EDITION_HEADINGS = frozenset(map(normalize_header, _AMBIGUOUS_EDITION_ALIASES.split(";")))
