"""Self-contained HTML reports: no script, no link to anything, and every value escaped."""

from collections.abc import Mapping
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from rag_engine.evaluation.stats import Estimate


def render_page(template: str, **values: object) -> str:
    """A file in `templates/` that extends `page.html`. It may use the macros in `plots.html`."""
    return _environment().get_template(template).render(**values)


def axis(rows: Mapping[str, Estimate | None], unit: str) -> tuple[float, float]:
    """The range of a plot: a share's whole range, or else zero and all the intervals."""
    ends = [0.0, *(end for row in rows.values() if row for end in (row.low, row.high))]
    return min(ends), (1.0 if unit == "%" or not any(ends) else max(ends))


@cache
def _environment() -> Environment:
    loader = PackageLoader("rag_engine.evaluation")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals["axis"] = axis
    return environment
