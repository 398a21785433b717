from unittest.mock import Mock

import anthropic
import httpx2

from kb.core.i18n import use_locale
from kb.llm.sdk_errors import record_failure


def test_status_error_is_translated_for_the_user_but_not_for_the_circuit_breaker():
    response = httpx2.Response(422, request=httpx2.Request("POST", "http://127.0.0.1/"))
    error, breaker = anthropic.APIStatusError("", response=response, body=None), Mock()
    with use_locale("de"):
        failure = record_failure(
            breaker,
            error,
            started_at=0,
            is_near_deadline=False,
            has_started=False,
            retry_delay_seconds=0,
        )
    breaker.record_failure.assert_called_once_with("Claude refused the request (HTTP 422)")
    assert "422" in str(failure)
    assert "refused" not in str(failure)
