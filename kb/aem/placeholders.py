"""What people type in a cell that has no value."""

import re

_PLACEHOLDER = re.compile(
    r"""
    [\s(\[<（]*+
    (?: [-–—―ー－?？/.…]*+
      | n/a | n\.\ ?a\.? | none | null | (?-i:nil|NIL) | t\.?b\.?[dca]\.? | to\ ?do | unknown
      | to\ be\ (?:determined|defined|decided|confirmed|assigned) | unassigned | vacant | nobody
      | no\ (?:one|owner|code) | not\ (?:applicable|assigned|set|known)
      | inherit(?:s|ed)? | (?:see|same\ as)\ parent
      | k\.\ ?a\.? | n\.\ ?n\.? | keine[rs]? | offen | unbekannt | vakant | entfällt | niemand
      | s/o | n/d | aucune? | néant | inconnue? | sans\ objet
      | [àa]\ (?:définir|déterminer|confirmer)
      | ningun[oa] | pendiente | desconocid[oa] | no\ aplica | sin\ asignar | vacante
      | por\ (?:definir|determinar|confirmar|asignar)
      | なし | 無し | 該当なし | 未定 | 不明 | 未設定 | 无 | 無 | 暂无 | 待定 | 未知 | 不适用
    )
    [)\]>）?]*+
    # A remark: "n/a (retired)", "TBD - ask HR".
    (?: (?<=[^\s(]) (?: \s*+[(（][^()（）@/]*+[)）] | \s++[-–—]\s[^@/]*+ ) )?
    """,
    re.IGNORECASE | re.VERBOSE,
)


def is_placeholder(cell: str) -> bool:
    """Return whether `cell` is empty or stands for no value, such as "TBD" or "n/a (retired)"."""
    return len(cell) <= 200 and bool(_PLACEHOLDER.fullmatch(cell))
