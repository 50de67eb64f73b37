"""Do posts help? Only where they beat both no posts and shuffled posts, beyond chance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from xmf_spark.evaluation.statistics import FEWEST_USERS, LEVEL, Gain, holm
from xmf_spark.evaluation.studies import ACCURACY, ACTIVITY, NO_POSTS, SHUFFLED
from xmf_spark.evaluation.summary import gain_key
from xmf_spark.evaluation.tables import Table

# In percent. Text that tuning has switched off leaves differences that are steady, and nothing.
LEAST_GAIN = 0.01

Effect = Literal["help", "harm", "no evidence"]


@dataclass(frozen=True)
class Finding:
    domain: str
    users: str
    model: str
    effect: Effect
    over_no_posts: Gain
    over_shuffled: Gain
    adjusted_p: float

    @property
    def sentence(self) -> str:
        gain = self.over_no_posts
        change = "lower" if gain.value >= 0 else "higher"
        said = {"help": "posts help", "harm": "posts do harm", "no evidence": "no evidence"}
        return (
            f"{self.domain}, {self.users}: {said[self.effect]}. RMSE is {abs(gain.value):.2f}% "
            f"{change} than without (95% interval of gain: {gain.low:+.2f} to {gain.high:+.2f})."
        )


@dataclass(frozen=True)
class Verdict:
    posts_help: bool | None
    """None if it could not be tested."""

    headline: str
    method: str = ""
    findings: tuple[Finding, ...] = ()

    @staticmethod
    def untested(reason: str) -> Verdict:
        return Verdict(None, f"Whether posts help was not tested: {reason}.")


def verdict_of(tables: Sequence[Table]) -> Verdict:
    """Judge each group of users in each domain, as one family of tests."""
    tested = [
        (row, plain, shuffled)
        for table in tables
        if table.name in (ACCURACY, ACTIVITY)
        for row in table.rows
        if isinstance(plain := row.get(gain_key(NO_POSTS)), Gain)
        and isinstance(shuffled := row.get(gain_key(SHUFFLED)), Gain)
        and plain.p is not None
    ]
    if not tested:
        return Verdict.untested(f"that takes at least {FEWEST_USERS} users")
    # Help must pass both tests, so the weaker counts. Harm is a loss to having no posts.
    p_values = [
        max(_p(plain), _p(shuffled) if shuffled.value > 0 else 1) if plain.value > 0 else _p(plain)
        for _, plain, shuffled in tested
    ]
    findings = []
    for (row, plain, shuffled), p in zip(tested, holm(p_values), strict=True):
        effect: Effect = "no evidence" if p >= LEVEL else "help" if plain.value > 0 else "harm"
        domain, users, model = (str(row[key]) for key in ("domain", "users", "model"))
        findings.append(Finding(domain, users, model, effect, plain, shuffled, p))
    method = (
        f"The model judged is {findings[0].model}. Posts help a group only if they beat both "
        f"no posts and shuffled posts, by {LEAST_GAIN}% or more, in paired z-tests clustered by "
        f"user, at p < {LEVEL} after Holm's correction for the {len(findings)} groups tested."
    )
    helps = any(finding.effect == "help" for finding in findings)
    return Verdict(helps, _headline(findings), method, tuple(findings))


def _p(gain: Gain) -> float:
    return gain.p if gain.p is not None and abs(gain.value) >= LEAST_GAIN else 1.0


def _headline(findings: Sequence[Finding]) -> str:
    def most(effect: Effect) -> str | None:
        found = [finding for finding in findings if finding.effect == effect]
        if not found:
            return None
        top = max(found, key=lambda finding: abs(finding.over_no_posts.value))
        amount = f"{'up to ' if len(found) > 1 else ''}{abs(top.over_no_posts.value):.2f}%"
        return f"{amount}, for {top.users} in {top.domain}"

    gain, loss = most("help"), most("harm")
    opening = f"Posts help: RMSE falls by {gain}." if gain else "No evidence that posts help."
    return f"{opening} They raise RMSE by {loss}." if loss else opening
