import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kb.core.masking import mask

# Secrets are assembled at run time, so that secret scanners do not report this file.
RANDOM_TOKEN = "q7Zr2Lm9Xw4Tb8Nc1Vd6Hs3Kp5Yf0GjAu7Ee2Ri9Oo"
JWT = f"eyJ{RANDOM_TOKEN}.eyJ{RANDOM_TOKEN}.{RANDOM_TOKEN}"
PEM_HEADER = f"-----BEGIN RSA {'PRIVATE'} KEY-----"


@pytest.mark.parametrize(
    ("template", "secret", "kind"),
    [
        ("curl -u admin:§ http://localhost:4502/bin/x", "Tr0ub4dor&3", "password"),
        ("curl -X POST \\\n  --user deploy:§ \\\n  https://a.example", "swordfish", "password"),
        ("curl -uadmin:§ x", "p@ss/w0rd", "password"),
        ("curl -u 'admin:§' x", "correct horse", "password"),
        ('curl -u admin:"§" x', "correct horse", "password"),
        ("see https://deploy:§@author.example.com:4502/crx", "p@ss#1", "password"),
        ("<https://deploy:§@example.com/a|example.com/a>", "hunter2", "password"),
        ("mongodb://aem:§@10.0.0.1:27017/aem", "swordfish", "password"),
        ("j_username=dana&j_password=§&j_validate=true", "swordfish", "password"),
        ("j_username=dana&amp;j_password=§&amp;j_validate=true", "sw%24rd", "password"),
        ('{"user": "dana", "password": "§"}', "two words", "password"),
        (r"body={\"password\":\"§\"}", "swordfish", "password"),
        ("transportPassword = '§'", "swordfish", "password"),
        ("password: “§”", "swordfish", "password"),
        ("Password: §", "swordfish", "password"),
        ("*Password:* §", "hunter2", "password"),
        ("user: dana password: § and it fails", "swordfish", "password"),
        ("my password is § and it fails", "Winter2026!", "password"),
        ("I log in as dana with password § but", "hunter2", "password"),
        ("the password for admin is `§`", "swordfish", "password"),
        ("password: §", "<mailto:p@ss.word|p@ss.word>", "password"),
        ("credentials: dana/§", "hunter2", "password"),
        ("the password is § but it fails", "swordfish", "password"),
        ("Password:\n§", "hunter2", "password"),
        ("logged in with admin/§ today", "hunter2", "password"),
        ("curl -sSu dana:§ x", "12345", "password"),
        ("curl —user “dana:§” x", "swordfish", "password"),
        ("curl -u <mailto:d@example.com|d@example.com>:§ x", "swordfish", "password"),
        ("mysql -u root -p§ aem", "swordfish", "password"),
        ("https://dana:§@git.example.com/a", "ab/cd9", "password"),
        ("dana:§@author.example.com/crx", "swordfish", "password"),
        ("?to=https%3A%2F%2Fdana%3A§%40example.com", "swordfish", "password"),
        ("https://§@git.example.com/a", RANDOM_TOKEN, "token"),
        ("I sent Basic § as asked", "ZGFuYTpodW50ZXIy", "token"),
        ("GET /maps?key=§", RANDOM_TOKEN, "key"),
        ("Passwort: §", "Geheim#1", "password"),
        ("İİİ DB_PASS=§", "swordfish", "password"),
        ("mvn -Dsling.password=§ install", "SuperSecretPassword", "password"),
        ("keytool -storepass § -list", "swordfish", "password"),
        ("<password>§</password>", "swordfish", "password"),
        ('<property name="db.password" value="§"/>', "swordfish", "password"),
        ("Authorization: Basic §", "ZGFuYTpodW50ZXIy", "token"),
        ("-H 'authorization: Bearer §' -H 'a: b'", JWT, "token"),
        ("sent Bearer § and got 401", RANDOM_TOKEN, "token"),
        ("is § expired?", JWT, "token"),
        ("GET /x?access_token=§&a=b HTTP/1.1", RANDOM_TOKEN, "token"),
        ("CSRF-Token: §", RANDOM_TOKEN, "token"),
        ("https://a.blob.example/x?sv=1&sig=§&se=2", RANDOM_TOKEN + "%3D", "token"),
        ("use § here", "xox" + "b-1234567890-" + RANDOM_TOKEN, "token"),
        ("use § here", "gh" + "p_" + RANDOM_TOKEN, "token"),
        ("Cookie: a=b; login-token=§; c=d", "0f3c-41%3a9a_77%3acrx.default", "cookie"),
        ("curl -b 'login-token=§' x", "0f3c-41:9a_77:crx.default", "cookie"),
        ("Cookie: wcmmode=edit; sso=§", RANDOM_TOKEN, "cookie"),
        ("/a.html;jsessionid=§ fails", "node01abc9xyz", "cookie"),
        ("x-api-key: §", "0f3c41aa9a774be2b1d05c6e7f8a9b0c", "key"),
        ("client_secret=§", "3f2504e0-4f89-11d3-9a0c-0305e82c3301", "key"),
        ("AWS_SECRET_ACCESS_KEY=§", "/K7" + RANDOM_TOKEN, "key"),
        ("my API key is §", RANDOM_TOKEN, "key"),
        ("use § here", "sk-" + "ant-api03-" + RANDOM_TOKEN, "key"),
        ("use § here", "AK" + "IA" + "Q7ZR2LM9XW4TB8NC", "key"),
        *[
            (template, "Winter2026!", "password")
            for template in [
                *["Password - §", "password (stage): §", "_password_: §", "password: |\n  §"],
                *["password: ```§```", 'map.put("password", "§")', 'name="j_password"\r\n\r\n§'],
                *["I changed my password from § today", "java.naming.security.credentials=§"],
                *["ldapsearch -D cn=a -w § -b x", "redis-cli -a § ping", "mongosh -u aem -p §"],
                *["AEM_AUTH=dana:§", "htpasswd -b users dana §", "ConvertTo-SecureString '§'"],
                *[
                    "echo -n 'dana:§' | base64",
                    "curl -u 12345:§ x",
                    "http -a dana:§ x",
                    "password%22%3A§",
                ],
            ]
        ],
        *[
            (template, secret, "password")
            for template in ["curl -u dana:§ x", "password=§"]
            for secret in ["Xy7'kq2", 'Xy7"kq2', "Xy7<kq2zz9", "Enterprise"]
        ],
        ('RequestHeader set X-Api-Key "§"', "0f3c41aa9a774be2b1d05c6e7f8a9b0c", "key"),
        ('"client_secrets": ["§"]', RANDOM_TOKEN, "key"),
        ("token: |\n  §", RANDOM_TOKEN, "token"),
        ("/callback?code=§&state=1", RANDOM_TOKEN, "token"),
        ("SAMLResponse=§", RANDOM_TOKEN, "token"),
        ("jdbc:oracle:thin:aem/§@db:1521:aem", "swordfish", "password"),
        ("docker login -u dana -p § registry.example", "swordfish", "password"),
        ("| Password | § |", "Winter2026!", "password"),
        ('new SimpleCredentials("dana", "§".toCharArray())', "swordfish", "password"),
        ('source.setPassword("§");', "swordfish", "password"),
        ("requests.get(url, auth=('dana', '§'))", "swordfish", "password"),
        ("AEM_PASSWORD_PROD=§", "swordfish", "password"),
        ("<password><![CDATA[§]]></password>", "swordfish", "password"),
        ("パスワード：§", "hunter2", "password"),
        ("login-token\t§\tlocalhost", "0f3c-41%3a9a_77%3acrx.default", "cookie"),
        ("my login-token cookie is § now", f"login%3a{RANDOM_TOKEN}%3acrx.default", "cookie"),
        ('{"name": "login-token",\n  "value": "§"}', RANDOM_TOKEN, "cookie"),
        ("X-AEM-Edge-Key: §", "0f3c41aa9a774be2b1d05c6e7f8a9b0c", "key"),
        ("aio cloudmanager:set-pipeline-variables 1 --secret MY_KEY §", "swordfish", "key"),
        ("Authorization: Splunk §", "3f2504e0-4f89-11d3-9a0c-0305e82c3301", "token"),
        *[
            ("§", prefix + RANDOM_TOKEN, "token")
            for prefix in ["gldt-", "AKCp", "pypi-AgE", "squ_", "hvs.", "ya29.", "dt0c01.", "glsa_"]
        ],
        *[
            ("use §.", prefix + RANDOM_TOKEN, "key")
            for prefix in ["rk_live_", "NRAK-", f"SG.{RANDOM_TOKEN[:22]}.", "sq0csp-", "abc8Q~"]
        ],
        ("use § here", f"M{RANDOM_TOKEN[:23]}.{RANDOM_TOKEN[:6]}.{RANDOM_TOKEN[:27]}", "token"),
        ("use § here", "AB" + "IA" + "Q7ZR2LM9XW4TB8NC", "key"),
        ("use hlx_§ here", RANDOM_TOKEN, "token"),
        ("use §-us6 here", "0f3c41aa9a774be2b1d05c6e7f8a9b0c", "key"),
        ("use 1234567890:AA§ here", RANDOM_TOKEN[:33], "key"),
        (
            f"> {PEM_HEADER}\n> §\n> -----END",
            f"{RANDOM_TOKEN}\n> {RANDOM_TOKEN}\n> Ab==",
            "private key",
        ),
        ("Private-Lines: 2\n§\nPrivate-MAC: 0f", f"{RANDOM_TOKEN}\nAb==", "private key"),
        (PEM_HEADER + "\n§\n-----END", f"{RANDOM_TOKEN}\n{RANDOM_TOKEN}\nAb==", "private key"),
        (PEM_HEADER + "\n§\nwhy does this fail?", RANDOM_TOKEN, "private key"),
        (
            f'"privateKey": "{PEM_HEADER}\\r\\n§\\r\\n-----END"',
            f"{RANDOM_TOKEN}\\r\\nAb==",
            "private key",
        ),
    ],
)
def test_secret_is_masked_and_other_text_is_unchanged(template, secret, kind):
    masked = mask(template.replace("§", secret))
    assert masked == (template.replace("§", f"[masked {kind}]"), (kind,))
    assert mask(masked.text) == (masked.text, ())


@pytest.mark.parametrize(
    "text",
    [
        "How do I reset my password?",
        "I forgot my password: how do I get a new one",
        "The password is wrong, and the token is invalid",
        "Password: required",
        "My password is correct, but the password is expired.",
        "basic troubleshooting with email:dana@example.com",
        "http://host:port/ui#/@org.example and /home/users/admin/profile2",
        "cache key=2fd4e1c67a2d28fced849ee1bb76e7391b93eb12",
        "Invalid token: expired",
        "New Password : Enter the new password",
        "curl -u <user>:<password> and curl -u &lt;user&gt;:&lt;password&gt;",
        "curl -u admin:admin http://localhost:4502",
        "curl -u $USER:$AEM_PASSWORD x",
        "docker run -u 1000:1000 aem",
        'password="$[secret:DB_PASSWORD]" token=${TOKEN} secret={{ vault.secret }}',
        "Refer to it as `$[secret:NAME]`, $[secret:mapsKey2] or $\\[secret:NAME\\].",
        "Authorization: Bearer ACCESS_TOKEN",
        "Authorization: Bearer <token>",
        "Authorization: required for all requests",
        "api_key=your-api-key password=******** token=xxxxxxxxxxxx",
        "String token = config.getAccessToken();",
        "clientSecret: credentials.clientSecret,",
        "PWD=/opt/aem/crx-quickstart private.key=/etc/ssl/aem.key",
        "https://author.example.com:4502/ui#/@org/aem/editor.html/content/site/en.html",
        "/content/site/en/reset-password.html /libs/granite/csrf/token.json",
        "Segment 3f2504e0-4f89-11d3-9a0c-0305e82c3301 not found",
        "commit 2fd4e1c67a2d28fced849ee1bb76e7391b93eb12",
        "at org.example.TokenProvider.getToken(TokenProvider.java:404)",
        "Cookie: cq-authoring-mode=TOUCH; login-token=...",
        "/content/site/sk-slovakia-product-launch-campaign-2026",
        "| Password | Required for stage |",
        "After login run mkdir -p install, and use --secret to set a variable",
        "npm_config_registry_mirror_address and akab-documentation-overview",
        f"/content/dam/site/hero_{RANDOM_TOKEN} and hero_{RANDOM_TOKEN}.jpg",
        'getCredentials(session, "default")',
        "Hash the password: see below. Store the password, PBKDF2WithHmacSHA256 is the default",
        "bypass=true max_tokens=100000000",
    ],
)
def test_prose_placeholder_path_or_id_is_unchanged(text):
    assert mask(text) == (text, ())


def test_kinds_are_unique_and_in_order_of_appearance():
    assert mask(f"token={RANDOM_TOKEN} pwd=one1 pwd=two2").kinds == ("token", "password")


FRAGMENTS = [
    *["password", "token", "secret", "api_key", "login-token", "Cookie: ", "Authorization: "],
    *[
        "Bearer ",
        "curl -u ",
        "https://",
        "[masked password]",
        " is ",
        "user",
        PEM_HEADER,
        RANDOM_TOKEN,
        JWT,
    ],
    *"=: \n\"'`&;@<>/\\*,.İ“”",
    *["hunter2", "word", "hlx_", "glpat-", " | ", "\t", "login ", " -p "],
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=14).map("".join))
@example(f"{JWT}=passwordsecret")
def test_masking_is_idempotent_for_any_text(text):
    masked = mask(text)
    assert mask(masked.text) == (masked.text, ())
    assert bool(masked.kinds) == (masked.text != text)
