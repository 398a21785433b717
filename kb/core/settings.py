"""Every setting, read from the environment or `.env`. `.env.example` describes them."""

import difflib
import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from dotenv import load_dotenv
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from kb.core.editions import Edition
from kb.core.errors import InvalidInputError

ENVIRONMENT_PREFIX = "AEM_KB_"


def _parse_list(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _parse_host_mapping(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [item.partition("=") for item in _parse_list(value)]
    if not all(host and root.startswith("/") for host, _, root in pairs):
        raise ValueError("expected comma-separated pairs such as www.example.com=/content/site")
    return {host.lower(): root for host, _, root in pairs}


def _parse_edition_mapping(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    pairs = [item.partition("=") for item in _parse_list(re.sub(r"\s*=\s*", "=", value))]
    if not all(root.startswith("/") and edition for root, _, edition in pairs):
        raise ValueError("expected comma-separated pairs such as /content/site=cloud")
    return {root.rstrip("/") or "/": edition.lower() for root, _, edition in pairs}


def _require_prefix(*prefixes: str) -> AfterValidator:
    def validate_prefix(value: str | SecretStr) -> str | SecretStr:
        text = value.get_secret_value() if isinstance(value, SecretStr) else value
        if not text.startswith(prefixes):
            raise ValueError(f"it must start with {' or '.join(prefixes)}")
        if "://" in text:
            _check_port(text)
        return value

    return AfterValidator(validate_prefix)


def _check_port(url: str) -> None:
    try:
        _ = urlsplit(url).port
    except ValueError:
        # The library's message would quote a password that it mistook for the port.
        raise ValueError("invalid URL or port; percent-encode / ? # in a password") from None


def _validate_slack_id(value: str) -> str:
    if not re.fullmatch(r"[A-Z][A-Z0-9_]+", value):
        raise ValueError("expected a Slack id, such as C0123456789, not a name")
    return value


StringList = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parse_list)]
HttpUrl = Annotated[str, _require_prefix("http://", "https://")]
Ratio = Annotated[float, Field(ge=0, le=1)]
PositiveCount = Annotated[int, Field(gt=0)]
PositiveSeconds = Annotated[float, Field(gt=0)]
SlackId = Annotated[str, AfterValidator(_validate_slack_id)]
SlackIds = Annotated[tuple[SlackId, ...], NoDecode, BeforeValidator(_parse_list)]
DatabaseUrl = Annotated[SecretStr, _require_prefix("postgres://", "postgresql://", "postgresql+")]
RedisUrl = Annotated[SecretStr, _require_prefix("redis://", "rediss://", "unix://")]
BotToken = Annotated[SecretStr, _require_prefix("xoxb-")]
AppToken = Annotated[SecretStr, _require_prefix("xapp-")]


class Settings(BaseSettings):
    """A field's variable is its alias, which is a third-party convention, or AEM_KB_FIELD."""

    model_config = SettingsConfigDict(
        env_prefix=ENVIRONMENT_PREFIX,
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        str_strip_whitespace=True,
        validate_by_name=True,
    )

    # Storage
    database_url: DatabaseUrl | None = Field(None, validation_alias="DATABASE_URL")
    redis_url: RedisUrl | None = Field(None, validation_alias="REDIS_URL")
    home: Annotated[Path, AfterValidator(Path.expanduser)] = Path("~/.local/share/aem-kb")

    # Claude
    anthropic_api_key: SecretStr | None = Field(None, validation_alias="ANTHROPIC_API_KEY")
    anthropic_base_url: HttpUrl | None = Field(None, validation_alias="ANTHROPIC_BASE_URL")
    model: str = "claude-haiku-5-5"
    instructions_file: Annotated[Path, AfterValidator(Path.expanduser)] | None = None
    effort: Literal["low", "medium", "high"] = "low"
    answer_seconds: PositiveSeconds = 45
    calls_per_person: PositiveCount = 120
    calls_per_day: PositiveCount = 20_000
    send_images: bool | None = None  # None: only those that OCR has checked for secrets

    # Embeddings and search
    voyage_api_key: SecretStr | None = Field(None, validation_alias="VOYAGE_API_KEY")
    voyage_base_url: HttpUrl | None = Field(None, validation_alias="VOYAGE_BASE_URL")
    voyage_model: str = "voyage-4-lite"
    rerank_model: str | None = None
    local_model: Path | None = None
    weight: Ratio = 0.7
    floor: Ratio | None = None
    rrf_k: PositiveCount = 60

    # Slack
    slack_bot_token: BotToken | None = Field(None, validation_alias="SLACK_BOT_TOKEN")
    slack_app_token: AppToken | None = Field(None, validation_alias="SLACK_APP_TOKEN")
    slack_signing_secret: SecretStr | None = Field(None, validation_alias="SLACK_SIGNING_SECRET")
    slack_api_url: HttpUrl = Field("https://slack.com/api/", validation_alias="SLACK_API_URL")
    external_channels: SlackIds = ()
    auto_channels: SlackIds = ()
    curators: StringList = ()
    help_channel: SlackId | None = None
    help_group: SlackId | None = None
    digest_channel: SlackId | None = None
    admin_channel: SlackId | None = None
    retention_days: PositiveCount = 90
    stale_days: PositiveCount = 365
    answer_threads: PositiveCount = 64
    queue_limit: PositiveCount = 2000
    lease_seconds: PositiveSeconds = 20

    # HTTP and logs
    # Not `port`: Kubernetes sets AEM_KB_PORT to a URL if a Service is named aem-kb.
    http_port: int = Field(3000, ge=0, le=65535, validation_alias="PORT")
    public_url: HttpUrl | None = None
    api_token: SecretStr | None = None
    read_token: SecretStr | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    # Sources
    confluence_url: HttpUrl | None = None
    confluence_email: str | None = None
    confluence_token: SecretStr | None = None
    cloud_role: bool = False
    source_urls: SecretStr | None = None  # separated by whitespace
    file_seconds: PositiveSeconds = 300
    ocr_languages: str = Field("eng", pattern=r"^[A-Za-z_]+(\+[A-Za-z_]+)*$")

    # AEM
    site_hosts: Annotated[dict[str, str], NoDecode, BeforeValidator(_parse_host_mapping)] = {}
    site_editions: Annotated[
        dict[str, Edition], NoDecode, BeforeValidator(_parse_edition_mapping)
    ] = {}
    aem_url: HttpUrl | None = None
    aem_user: str | None = None
    aem_password: SecretStr | None = None
    aem_token: SecretStr | None = None
    aem_token_file: Path | None = None
    aem_roots: StringList = ("/content",)
    aem_guide_roots: StringList = ()
    aem_owner_property: str | None = None
    aem_email_property: str | None = None
    aem_team_property: str | None = None
    aem_sync_hours: Annotated[float, Field(ge=0)] = 24

    def get_retention_cutoff(self) -> datetime:
        """Return the time before which questions have outlived `retention_days`."""
        return datetime.now(UTC) - timedelta(days=self.retention_days)

    @model_validator(mode="after")
    def _validate_slack_settings(self) -> Self:
        has_event_transport = self.slack_app_token or self.slack_signing_secret
        if has_event_transport and not self.slack_bot_token:
            raise ValueError("SLACK_BOT_TOKEN is missing: the other Slack settings require it")
        if self.slack_bot_token and not has_event_transport:
            raise ValueError(
                "SLACK_APP_TOKEN (Socket Mode) or SLACK_SIGNING_SECRET (HTTP) is missing: "
                "SLACK_BOT_TOKEN requires one of them"
            )
        return self

    @model_validator(mode="after")
    def _validate_rerank_settings(self) -> Self:
        if self.rerank_model and not self.voyage_api_key:
            raise ValueError("VOYAGE_API_KEY is missing: AEM_KB_RERANK_MODEL requires it")
        return self


def get_variable_name(field_name: str) -> str:
    """Return the name of the environment variable that sets `field_name`."""
    if field := Settings.model_fields.get(field_name):
        return str(field.validation_alias or ENVIRONMENT_PREFIX + field_name.upper())
    return field_name.upper()  # a validation error names a field by its alias


def load_settings(**overrides: Any) -> Settings:
    """Load the settings from `overrides`, the environment and `.env`, in that order of precedence.

    Raises `InvalidInputError` with the name of each invalid variable, but never its value.
    """
    try:
        load_dotenv(".env", encoding="utf-8-sig")  # for libraries too: AWS_*, HF_*, proxies
        _reject_misspelled_variables()
        return Settings(**overrides)
    except ValidationError as error:
        messages = [
            (f"{get_variable_name(str(detail['loc'][0]))}: " if detail["loc"] else "")
            + detail["msg"].removeprefix("Value error, ")
            for detail in error.errors()
        ]
        raise InvalidInputError("\n".join(messages)) from None
    except UnicodeDecodeError:
        raise InvalidInputError(".env is not UTF-8 text. Save it as UTF-8.") from None


def _reject_misspelled_variables() -> None:
    """Reject only close matches, because platforms add variables such as AEM_KB_SERVICE_HOST."""
    setting_names = [field.upper() for field in Settings.model_fields]
    for name in os.environ:
        suffix = name.removeprefix(ENVIRONMENT_PREFIX)
        if suffix != name and suffix not in setting_names:
            for suggestion in difflib.get_close_matches(suffix, setting_names, n=1, cutoff=0.9):
                raise InvalidInputError(
                    f"{name} is not a setting. "
                    f"Did you mean {get_variable_name(suggestion.lower())}?"
                )
