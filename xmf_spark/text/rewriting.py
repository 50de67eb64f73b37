"""Rewrite rules: regular expressions that are applied to a batch of posts, in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_FLAGS = "(?is)"


@dataclass(frozen=True)
class RewriteRule:
    pattern: str
    """RE2 syntax. Letter case is ignored, and `.` matches a line break."""
    replacement: str | Callable[[str], str] = " "
    """What replaces each match, or a function that rewrites each whole post that has a match."""


def apply_rules(posts: pa.Array, rules: Sequence[RewriteRule]) -> pa.Array:
    """Rewrite `posts`, which has no nulls. A post that no rule matches costs one scan."""
    has_match = _match_posts(posts, "|".join(f"(?:{rule.pattern})" for rule in rules))
    if not has_match.true_count:
        return posts
    matched = posts.filter(has_match)
    for rule in rules:
        matched = _apply_rule(matched, rule)
    return pc.replace_with_mask(posts, has_match, pc.utf8_trim_whitespace(matched))


def _apply_rule(posts: pa.Array, rule: RewriteRule) -> pa.Array:
    if isinstance(rule.replacement, str):
        return pc.replace_substring_regex(posts, _FLAGS + rule.pattern, rule.replacement)
    has_match = _match_posts(posts, rule.pattern)
    rewritten = map(rule.replacement, posts.filter(has_match).to_pylist())
    return pc.replace_with_mask(posts, has_match, pa.array(rewritten, posts.type))


def _match_posts(posts: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(posts, _FLAGS + pattern)
