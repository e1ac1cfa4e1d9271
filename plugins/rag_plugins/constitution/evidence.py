"""A Beta posterior over the chance that a turn succeeds, from a uniform prior."""

import math

from pydantic import Field

from rag_engine.policy.schemas import Frozen

CREDIBLE_MASS = 0.95
DECIMALS = 4
BISECTIONS = 20
MAX_TERMS = 500
CONVERGED = 1e-9


class SuccessEvidence(Frozen):
    successes: int = Field(default=0, ge=0)
    failures: int = Field(default=0, ge=0)
    confidence: float = 0.5
    """The posterior's mean."""
    interval: tuple[float, float] = (0.025, 0.975)
    """Its central credible interval."""

    @classmethod
    def of(cls, successes: int, failures: int) -> "SuccessEvidence":
        alpha, beta = successes + 1, failures + 1
        tail = (1 - CREDIBLE_MASS) / 2
        return cls(
            successes=successes,
            failures=failures,
            confidence=round(alpha / (alpha + beta), DECIMALS),
            interval=(_quantile(tail, alpha, beta), _quantile(1 - tail, alpha, beta)),
        )

    @property
    def turns(self) -> int:
        return self.successes + self.failures

    def after(self, success: bool) -> "SuccessEvidence":
        return self.of(self.successes + success, self.failures + (not success))


def _quantile(share: float, alpha: int, beta: int) -> float:
    """By bisection: SciPy would add 100 MB to the install for this one function."""
    low, high = 0.0, 1.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if _cumulative(middle, alpha, beta) < share else (low, middle)
    return round((low + high) / 2, DECIMALS)


def _cumulative(x: float, alpha: int, beta: int) -> float:
    """For whole parameters this is a binomial tail. It is summed from the side where its terms shrink at once."""
    if x > alpha / (alpha + beta):
        return 1 - _binomial_tail(1 - x, beta, alpha + beta - 1)
    return _binomial_tail(x, alpha, alpha + beta - 1)


def _binomial_tail(chance: float, least: int, trials: int) -> float:
    ways = math.lgamma(trials + 1) - math.lgamma(least + 1) - math.lgamma(trials - least + 1)
    total = term = math.exp(ways + least * math.log(chance) + (trials - least) * math.log1p(-chance))
    for hits in range(least, min(trials, least + MAX_TERMS)):
        term *= (trials - hits) / (hits + 1) * chance / (1 - chance)
        total += term
        if term < CONVERGED:
            break
    return total
