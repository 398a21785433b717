"""The columns of the sheet of page owners, and their headings."""

import re

from kb.aem.extra_columns import BACKUP_HEADING
from kb.aem.owners import OWNER_FIELDS
from kb.import_export.tables.schema import EDITED_IN_SLACK, Column, TableSchema

_OTHER_ROLE_REMARK = r"[(（].*(?:approver|reviewer|previous|former|\bold\b|ehemalig|ancien)"

# Existing sheets rely on the order of the tiers. Adding a heading to a tier makes a sheet that has
# both ambiguous.
TABLE_SCHEMA = TableSchema(
    "Owners",
    [
        Column(
            "page_path",
            "Page Path",
            "content path; aem path; jcr path; path; repository path, crx path, author path,"
            "seitenpfad, inhaltspfad, content pfad, chemin de la page, chemin du contenu,"
            "ruta de la página, ruta de contenido, ページパス, コンテンツパス, 页面路径, 内容路径;"
            "pfad; chemin; ruta; パス; 路径, 路徑; paths; path pattern, url pattern, root path,"
            "content root, site path, section path, folder path, asset path, dam path; page url;"
            "url; author url; aem url, editor url, author link, editor link; page link; live url,"
            "public url, urls, seiten url, url de la page, url de la página, ページ url, 页面 url,"
            "网址, 页面地址, 页面链接; link; lien, enlace, リンク, 链接; page; seite, página,"
            "ページ, 页面; pages; seiten, páginas",
            value_pattern=re.compile(r"(?:^|/)(?:content|conf)/"),
        ),
        Column(
            "owner_name",
            "Owner Name",
            "owner; owner s; page owner; page owner name, page owner s; primary owner,"
            "owner primary, main owner, owner 1; content owner; content owner name; business owner;"
            "business owner name; owned by; owners; site owner, section owner, product owner;"
            "verantwortlich; verantwortliche, verantwortlicher, verantwortliche r,"
            "verantwortliche person; responsable; nom du responsable, nombre del responsable,"
            "担当者, 担当者名, 负责人, 负责人姓名, 負責人; seitenverantwortlicher,"
            "seitenverantwortliche, responsable de la page, responsable de la página, 主担当,"
            "主担当者, 页面负责人; fachverantwortlicher, inhaltlich verantwortlich,"
            "responsable éditorial, responsable du contenu, responsable de contenido; besitzer,"
            "eigentümer, zuständig, propriétaire, propietario, dueño, encargado, 担当, 責任者,"
            "オーナー, 所有者, 责任人; contact name; contact; contact person; responsible;"
            "primary contact, point of contact, poc, responsible person, person in charge, dri,"
            "ansprechpartner, ansprechpartnerin, ansprechperson, référent, interlocuteur,"
            "persona de contacto, 联系人; kontakt, contacto; technical owner, maintainer;"
            "full name; name; nom, nombre, 氏名, 名前, 姓名",
        ),
        Column(
            "owner_email",
            "Owner Email",
            "owner email address; owner mail; owner emails, owner email s, primary owner email,"
            "email verantwortlicher, verantwortlich email, email du responsable,"
            "courriel du responsable, correo del responsable, email del responsable, 担当者メール,"
            "担当者メールアドレス, 负责人邮箱; page owner email; content owner email; email;"
            "email address; business owner email, site owner email; contact email; mail;"
            "email adresse; courriel; correo; emails, mailadresse, adresse email, adresse mail,"
            "mél, adresse électronique, correo electrónico, メール, メールアドレス, eメール, 邮箱,"
            "电子邮箱, 电子邮件, 邮件, 邮箱地址, 電子郵件; kontakt email, 联系邮箱",
        ),
        Column(
            "team",
            "Team",
            "team name; owner team; owning team; responsible team; department; dept; group;"
            "business unit; abteilung; équipe; equipo; équipe responsable, equipo responsable,"
            "チーム, 担当チーム, 团队, 负责团队; owning department, owning dept, département,"
            "departamento, 部署, 部署名, 担当部署, 部門, 部门, 负责部门, 所属部门; gruppe, groupe,"
            "grupo, fachbereich, 所属; geschäftsbereich, division, squad",
        ),
        EDITED_IN_SLACK,
    ],
    required_field_groups=[["page_path"], OWNER_FIELDS],
    keeps_extra_columns=True,
    excluded_headings=re.compile(f"{BACKUP_HEADING.pattern}|{_OTHER_ROLE_REMARK}", re.IGNORECASE),
)
