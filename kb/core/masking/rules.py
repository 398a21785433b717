"""The rules that locate candidate secrets, each with the validator that confirms them.

Rules run on a lower-case copy of the text. Most patterns start with a literal, and check what
precedes it with a lookbehind afterwards, as in `pw(?<![a-z]pw)`: the engine then skips from one
occurrence to the next instead of trying every position. Quantifiers are possessive or bounded, so
matching time is linear. The candidate is the last group that matched, or else the whole match.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kb.core.masking import token_prefixes, validators
from kb.core.masking.patterns import (
    ASSIGNMENT,
    COMMAND_ARGUMENT,
    COMMAND_OPTIONS,
    LINE_BREAK,
    NAME_END,
    NEARBY_VALUE,
    NEXT_CELL_VALUE,
    PROSE_VALUE,
    QUALIFIED_PROSE_VALUE,
    SEPARATOR,
    SETTER_ARGUMENT,
    TOKEN_VALUE,
    UNQUOTED_VALUE,
    USER_AND_PASSWORD,
    VALUE,
)


class Rule(NamedTuple):
    kind: str
    pattern: re.Pattern[str]
    is_secret: Callable[[validators.Candidate], bool]


def _compile_rules(
    kind: str, is_secret: Callable[[validators.Candidate], bool], *patterns: str
) -> list[Rule]:
    return [Rule(kind, re.compile(pattern), is_secret) for pattern in patterns]


def _anchor_at_word_start(prefix: str) -> str:
    """Return a pattern for `prefix` at the start of a word, which still starts with `prefix`."""
    return rf"{prefix}(?<![a-z\d/_-]{prefix})"


# "password" and its variants, and the word "pass" except in "first pass" and "second pass".
_PASSWORD = r"pass(?:word|wort|wd|phrase|code|(?<![a-z]pass)(?<!first pass)(?<!second pass))"
_KEY_QUALIFIERS = (
    *("api", "access", "secret", "private", "priv", "account", "auth", "license", "signing"),
    *("client", "encryption", "master", "subscription", "edge", "purge", "fastly"),
    *("hmac", "consumer", "app"),
)
# "key" after a qualifier: apiKey, api_key, "API key".
_KEY = "key(?:{})".format(
    "|".join(f"(?<={qualifier}key)|(?<={qualifier}[ ._-]key)" for qualifier in _KEY_QUALIFIERS)
)
# Base64 of a JSON object, and up to four more parts. Atlassian's `atlOrigin` is not a secret.
_JWT = r"eyj(?<![a-z]eyj)(?<!atlorigin=eyj)[\w-]{10,}+(?:\.[\w-]++){0,4}"
_OPTION_START = r"-(?<![^\s`]-)"  # a hyphen at the start of a command's argument
_AUTH_SCHEMES = "basic|bearer|token|negotiate|ntlm|api-?key|api-token|oauth|splunk|ssws"

_RULES = [
    *_compile_rules(
        "private key",
        validators.is_always_secret,
        rf"---- ?begin [a-z\d ]{{0,20}}private key(?: block)? ?-{{4,5}}+{LINE_BREAK}*+"  # PEM
        r"((?:proc-type:.{0,40}\s++dek-info:.{0,80}\s++)?"  # the headers of an encrypted key
        rf"[a-z\d+/=]{{16,}}+(?>{LINE_BREAK}++[a-z\d+/=]{{16,}}+)*+"  # full lines
        rf"(?:{LINE_BREAK}++[a-z\d+/=]++(?={LINE_BREAK}*+----))?)",  # a short last line
        r"private-lines: \d++\s++([a-z\d+/=]{16,}+(?>\s++[a-z\d+/=]++(?!\S))*+)",  # PuTTY
    ),
    *_compile_rules(
        "cookie",
        validators.is_token,
        rf"login-token(?:{ASSIGNMENT}|{NEXT_CELL_VALUE})",
        r"login-token (?:cookie )?(?:is )?`?([\w%:.-]{30,}+)",
        rf"sess(?:ion[_-]?)?id(?:{ASSIGNMENT}|{NEXT_CELL_VALUE})",
    ),
    *_compile_rules(
        "password",
        validators.is_password,
        rf"{_PASSWORD}(?:{ASSIGNMENT}|(?:(?<=setpassword)|(?<=\.password)){SETTER_ARGUMENT})",
        rf"pw(?:d|(?<![a-z]pw)){ASSIGNMENT}",
        *(
            name + ASSIGNMENT
            for name in ("kennwort", "mot de passe", "contrase[ñn]a", "パスワード")
        ),
    ),
    *_compile_rules(
        "password",
        validators.is_password_in_prose,
        rf"pass(?:word|wort|wd|phrase){PROSE_VALUE}",
        rf"{_anchor_at_word_start('pw')}d?{PROSE_VALUE}",
        # "credentials: dana/VALUE", "admin:VALUE"
        rf"cred(?:ential)?s(?: are| is|:|=)? ?`?[\w.@-]{{1,80}}(?::| ?/ ?)({UNQUOTED_VALUE})",
        rf"{_anchor_at_word_start('admin')}(?::| ?/ ?)([^\s/\"'`,;]++)(?!/)",
    ),
    *_compile_rules(
        "password",
        validators.has_digit_or_symbol,
        rf"{_anchor_at_word_start('password')}{NEXT_CELL_VALUE}",
        rf"credentials={VALUE}",
        rf"password{QUALIFIED_PROSE_VALUE}",
        rf"login: [\w.@-]{{1,80}} / ({UNQUOTED_VALUE})",
    ),
    *_compile_rules(
        "password",
        validators.is_password,
        r"password\tstring\t(\S++)",  # a property copied from CRXDE
        r"""password\(\) default "([^"\n]*+)""",  # an OSGi annotation
        # Docker's ENV and Apache's Define
        *(rf"{name} [a-z_]{{0,40}}_password {VALUE}" for name in ("env", "define")),
    ),
    *_compile_rules("password", validators.is_strong_password, rf"{_PASSWORD}{NEARBY_VALUE}"),
    # Commands and code.
    *_compile_rules(
        "password",
        validators.is_always_secret,
        # curl -u, -sSu, --user and --proxy-user; vlt --credentials
        rf"{_OPTION_START}(?:[a-z]{{1,4}}u\s|u|-(?:proxy-)?user=?|-credentials=?)"
        rf"[ \xa0]*+{USER_AND_PASSWORD}",
        rf"—user {USER_AND_PASSWORD}",  # after a word processor has joined the hyphens
        # --password, --db-password; keytool -storepass and -keypass
        rf"{_OPTION_START}(?:-(?:[a-z]{{1,12}}-)?password|(?:src|dest)?(?:store|key)pass)"
        rf" {COMMAND_ARGUMENT}",
        rf"passwd -new {COMMAND_ARGUMENT}",  # keytool
        rf"""-f(?<![^\s`]-f) ?["']?(?:plain|verify|old)={VALUE}""",  # AEM's setpassword.jsp
        r"machine \S{1,100}+\s++login \S{1,100}+\s++password (\S++)",  # .netrc
        r"identified by '([^'\n]*+)",  # SQL
        r"""getconnection\([^\s,]{1,200}+, ?[^\s,()]{1,80}+, ?"([^"\n]*+)""",  # JDBC
        rf"btoa\({USER_AND_PASSWORD}",
        rf"sshpass -p ?{VALUE}",
        # docker, az, cf and oc: "login", an option or a host, and later -p
        rf"login (?:-[a-z-]|[\w-]{{1,63}}\.\w){COMMAND_OPTIONS} -p {COMMAND_ARGUMENT}",
        rf"mongo(?:sh|dump|restore)?(?= ){COMMAND_OPTIONS} -p {COMMAND_ARGUMENT}",
        rf"ldap(?:search|add|modify|whoami){COMMAND_OPTIONS} -w {COMMAND_ARGUMENT}",
        rf"redis-cli{COMMAND_OPTIONS} -a {COMMAND_ARGUMENT}",
        rf"htpasswd -[a-z]{{0,3}}b[a-z]{{0,3}} \S++ \S++ {COMMAND_ARGUMENT}",
        rf"convertto-securestring (?:-string )?{COMMAND_ARGUMENT}",  # PowerShell
        rf"auth(?:=|(?<=--auth) ){USER_AND_PASSWORD}",
        rf"https? -a {USER_AND_PASSWORD}",  # HTTPie
        rf"echo (?:-n )?{USER_AND_PASSWORD}[\"']? ?\| ?base64",
        # new SimpleCredentials(user, "VALUE"); auth=(user, "VALUE")
        r"""credentials\((?<!getcredentials\()[^\s,()]{1,80}, ?["']([^"'\n]*+)""",
        r"""auth ?=? ?\([^\s,()]{1,80}, ?["']([^"'\n]*+)""",
        r"oracle:thin:[\w$]{1,80}/([^\s@]{1,100}+)@",
        rf"mysql\b{COMMAND_OPTIONS} -p{VALUE}",
    ),
    # The userinfo of a URL.
    *_compile_rules(
        "password",
        validators.is_always_secret,
        r"://(?!\[)[^\s/:|<>]{0,100}:"  # scheme://user:
        r"(?!\d{1,5}[/?#|>,\"]|\W{0,4}port)"  # not a port
        r"([^\s/|]{1,200}(?=@[\w\[])"  # a password that may contain "@",
        r"|[^\s|@]{1,100}+(?=@[\w-]{1,63}\.))",  # or one that may contain "/"
        r":(?<=\w:)(?<!mailto:)([^\s:/@|<>]{4,100}+)@"  # user:VALUE@, without a scheme
        r"(?!sha256:|thread\.|\d++\.\d++\.\d++(?!\.\d))"  # not an image, a Teams channel, a version
        r"[a-z\d.-]{1,200}+(?::\d|/)",  # a host, with a port or a path
        r"%2f%2f[\w.-]{1,100}+%3a(?!\d{1,5}%2f)([\w%.~!-]{1,200}?)%40",  # percent-encoded
    ),
    *_compile_rules(
        "token",
        validators.is_authorization_value,
        rf"authorization{NAME_END}(?:{SEPARATOR}|\", ?)[\"'\\]{{0,2}}"  # a header, also in code
        rf"(?>(?:{_AUTH_SCHEMES})(?: ++|%20))?+([\w.~+/=:%-]++)",
    ),
    *_compile_rules("token", validators.is_basic_credentials, r"basic ([a-z\d+/]{8,}+=?=?)"),
    *_compile_rules("token", validators.is_token, rf"token{ASSIGNMENT}"),
    *_compile_rules("key", validators.is_token, rf"{_KEY}{ASSIGNMENT}"),
    *_compile_rules(
        "key",
        validators.is_password,
        # Not Cloud Service's reference to a secret, $[secret:NAME].
        rf"secret(?<!\$\[secret)(?<!\$\\\[secret)(?:_?value|_key_base)?{ASSIGNMENT}",
    ),
    *_compile_rules(
        "token",
        validators.is_machine_generated,
        rf"bearer ++{TOKEN_VALUE}",
        rf"token (?:is `?|`?(?=\S{{20}})){TOKEN_VALUE}",
        r"sig(?<=[?&;-]sig)(?:nature)?=([\w%+/=-]++)",  # a signed URL
        r"samlresponse=([\w%+/=-]++)",
        r"://([\w-]{20,}+)@",  # a token as the user of a URL
        r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]++)",
    ),
    *_compile_rules(
        "key",
        validators.is_machine_generated,
        rf"{_KEY} (?:is )?`?{TOKEN_VALUE}",
        rf"secret (?:is )?`?{TOKEN_VALUE}",
    ),
    *_compile_rules(
        "key",
        validators.is_always_secret,
        rf"--secret [a-z\d]++_\w++ {COMMAND_ARGUMENT}",  # aio cloudmanager
    ),
    *_compile_rules("token", validators.is_issued_token, rf"token{NEARBY_VALUE}"),
    *_compile_rules(
        "key", validators.is_issued_token, rf"{_KEY}{NEARBY_VALUE}", rf"secrets?{NEARBY_VALUE}"
    ),
    # Names that are so common that the value must also look random.
    *_compile_rules(
        "token",
        validators.has_mixed_character_classes,
        r"code=(?<=[?&;]code=)([\w.%-]{24,}+)",  # an OAuth authorization code
    ),
    *_compile_rules(
        "key",
        validators.is_random,
        *(
            rf"{name}[\"']?[=:] ?[\"']?([\w+/-]{{24,}}+=?=?)"
            for name in ("key(?<!sitekey)", "auth")
        ),
    ),
    # Secrets that are recognizable without a name.
    *_compile_rules("token", validators.is_machine_generated, _JWT),
    *_compile_rules(  # in a path, where only prefixes that start no ordinary name count
        "token",
        validators.is_issued_token,
        r"/((?:gh[opsur]_|github_pat_|glpat-|xox[abeprs]-|dckr_pat_|sk-ant-)[\w-]{20,}+)",
    ),
    *_compile_rules(
        "token",
        validators.is_prefixed_token,
        r"_([a-z\d]{32}[\w-]*+)",  # prefix_VALUE, of any other issuer
    ),
    *_compile_rules(
        "key",
        validators.is_always_secret,
        r"-us\d(?<=\b([a-f\d]{32})-us\d)",  # Mailchimp
        r":aa(?<=\d{8}:aa)([\w-]{33})\b",  # Telegram
    ),
    *_compile_rules(
        "key",
        validators.has_mixed_character_classes,
        rf"{_anchor_at_word_start('sk-')}[\w-]{{20,}}+",  # OpenAI
        rf"{_anchor_at_word_start('pa-')}[\w-]{{40,}}+",  # Voyage
    ),
    *_compile_rules(
        "key",
        validators.is_upper_case,
        rf"{_anchor_at_word_start('a(?:[bks]i|cc)a')}[a-z\d]{{16}}\b",  # AWS
    ),
]

# One pass finds all prefixes.
# It starts with the delimiter before a word, which is rarer than a letter.
_TOKEN_BODY = r"(?>\.?[\w~=+/-]){10,}+"
_PREFIXED_SECRET = re.compile(
    r"[^a-z\d/_.-](?=[\w.~=+/-]{20})"
    rf"(?:(?P<token>(?:{'|'.join(token_prefixes.TOKEN_PREFIXES)}){_TOKEN_BODY})"
    rf"|(?P<key>(?:{'|'.join(token_prefixes.KEY_PREFIXES)}){_TOKEN_BODY}))"
)

# Any cookie of a copied request may identify a session, whatever its name.
_COOKIE_HEADER = re.compile(r"""cookie(?:["']?: ?["']?|(?<=--cookie) ["'])([^\n"']++)""")
_COOKIE_RULE = Rule("cookie", re.compile(r"=([^\s;]{16,}+)"), validators.is_machine_generated)


def find_candidates(lowercase_text: str) -> Iterator[tuple[Rule, re.Match[str]]]:
    """Yield each match with its rule. The caller applies the rule's `is_secret`."""
    for rule in _RULES:
        for match in rule.pattern.finditer(lowercase_text):
            yield rule, match
    for match in _PREFIXED_SECRET.finditer(lowercase_text):
        kind = "token" if match["token"] else "key"
        yield Rule(kind, _PREFIXED_SECRET, validators.is_issued_token), match
    for header in _COOKIE_HEADER.finditer(lowercase_text):
        for match in _COOKIE_RULE.pattern.finditer(lowercase_text, *header.span(1)):
            yield _COOKIE_RULE, match
