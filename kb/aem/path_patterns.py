"""Owner paths with wildcards: `*` is any text within a segment, and `**` any number of segments.

A pattern's shape is the pattern without its literal text: `/content/*/en-*` has the shape
`//*/???*`. A shape and a page determine the few patterns that could match, so a lookup reads
those rows by their key and never scans the patterns.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

# Each `**`, and each further `*` in a segment, multiplies the patterns that could match a page.
MAX_FLOATING_WILDCARDS = 2
_MAX_PATTERNS_PER_SHAPE = 5000
_MAX_SEGMENTS = 50


def is_pattern(path: str) -> bool:
    return "*" in path


def get_shape(pattern: str) -> str:
    """The SQL function `get_path_shape` computes the same."""
    segments = pattern.split("/")
    return "/".join(re.sub(r"[^*]", "?", part) if "*" in part else "" for part in segments)


def count_floating_wildcards(pattern: str) -> int:
    return sum(max(0, segment.count("*") - 1) for segment in pattern.split("/"))


def list_matching_paths(path: str, shapes: Iterable[str]) -> list[str]:
    """Return `path`, its ancestors and the patterns of `shapes` that match any of them.

    The most specific is first: the one that matches the nearest page, then the one with the most
    literal characters, then the one whose first wildcard is furthest to the right.
    """
    segments = path.split("/")
    depth_by_path = {"/".join(segments[:end]): end for end in range(2, len(segments) + 1)}
    for shape in shapes:
        patterns = _iter_patterns(shape.split("/"), segments[:_MAX_SEGMENTS], 0)
        for pattern_segments, depth in islice(patterns, _MAX_PATTERNS_PER_SHAPE):
            pattern = "/".join(pattern_segments)
            depth_by_path[pattern] = max(depth, depth_by_path.get(pattern, 0))

    def compute_rank(candidate: str) -> tuple[int, bool, int, int, int, str]:
        return (
            -depth_by_path[candidate],
            candidate != path,  # `path` may itself be a pattern
            candidate.count("*") + candidate.count("/") - len(candidate),
            -len(candidate.partition("*")[0]),
            candidate.count("*"),
            candidate,
        )

    return sorted(depth_by_path, key=compute_rank)


def matches_page(pattern: str, path: str) -> bool:
    """Return whether `pattern` matches `path` itself, as opposed to an ancestor."""
    segments = path.split("/")
    patterns = _iter_patterns(get_shape(pattern).split("/"), segments[:_MAX_SEGMENTS], 0)
    return (tuple(pattern.split("/")), len(segments)) in islice(patterns, _MAX_PATTERNS_PER_SHAPE)


def restrict_to_root(pattern: str, root: str) -> str | None:
    """Return the part of `pattern` that lies within `root`, or None if there is none.

    `/content/*/*/careers` within `/content/acme` is `/content/acme/*/careers`.
    """
    segments = pattern.split("/")
    for end in range(2, len(segments) + 1):
        if matches_page("/".join(segments[:end]), root):
            return "/".join([root, *segments[end - (segments[end - 1] == "**") :]])
    return None


def _iter_patterns(
    shape: Sequence[str], segments: Sequence[str], depth: int
) -> Iterator[tuple[tuple[str, ...], int]]:
    """Yield each pattern of `shape` that matches from `segments[depth]`, and where it ends."""
    if not shape:
        yield (), depth
        return
    if shape[0] == "**":
        steps: Iterable[tuple[str, int]] = (("**", end) for end in range(depth, len(segments) + 1))
    elif depth < len(segments):
        steps = ((text, depth + 1) for text in _iter_segment_patterns(shape[0], segments[depth]))
    else:
        return
    for text, end in steps:
        for remainder, last_depth in _iter_patterns(shape[1:], segments, end):
            yield (text, *remainder), last_depth


def _iter_segment_patterns(shape: str, segment: str) -> Iterator[str]:
    if not shape:
        yield segment
    elif len(segment) >= shape.count("?"):
        prefix, remainder = shape.split("*", 1)
        if "*" not in remainder:
            yield f"{segment[: len(prefix)]}*{segment[len(segment) - len(remainder) :]}"
            return
        for start in range(len(prefix), len(segment)):
            for suffix in _iter_segment_patterns(remainder, segment[start:]):
                yield f"{segment[: len(prefix)]}*{suffix}"
