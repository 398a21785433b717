"""A limit on the CPU time of masking, for text that is masked outside the parser process."""

import time
from typing import NamedTuple

from kb.core.errors import InvalidInputError
from kb.core.i18n import _

DEFAULT_TIMEOUT_SECONDS = 15.0  # 10 MB of log takes 1 to 3 s


class CpuDeadline(NamedTuple):
    expires_at: float  # a value of `time.thread_time()`
    timeout_seconds: float


def compute_cpu_deadline(timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS) -> CpuDeadline:
    """Return the deadline for all text of one request. It is valid on this thread only."""
    return CpuDeadline(time.thread_time() + timeout_seconds, timeout_seconds)


def check_deadline(cpu_deadline: CpuDeadline | None) -> None:
    """Raise `InvalidInputError` if `cpu_deadline` has expired."""
    if cpu_deadline and time.thread_time() > cpu_deadline.expires_at:
        raise InvalidInputError(
            _(
                "Checking this text for secrets took over {seconds:g} seconds. "
                "Send the part around the error."
            ).format(seconds=cpu_deadline.timeout_seconds)
        )
