"""The traffic report as tables of text, which the terminal and the HTML page both show."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rag_engine.evaluation.pages import render_page
from rag_engine.evaluation.stats import Estimate
from rag_engine.evaluation.traffic_metrics import TrafficMetric
from rag_engine.evaluation.traffic_report import Figure, Group, Interval, Report, RuleCounts


class ReportTable(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


def headline(report: Report) -> str:
    period = f", {report.since:%Y-%m-%d %H:%M} to {report.until:%Y-%m-%d %H:%M} UTC" if report.turns else ""
    return (
        f"Turns: {report.turns}, users: {report.users}{period}. "
        f"In brackets: {report.confidence:.0%} confidence intervals, clustered by user."
    )


def tables(report: Report) -> Iterator[ReportTable]:
    groups, metrics = report.groups, _measured(report)
    sizes = [
        ["Experiment", *(group.experiment or "-" for group in groups)],
        ["Mode", *(group.mode for group in groups)],
        ["Turns / users", *(f"{group.turns} / {group.users}" for group in groups)],
    ]
    rows = [[each.label, *(_figure(group.metrics[each.key], each.unit) for group in groups)] for each in metrics]
    yield ReportTable("Measures", ["", *(group.name for group in groups)], sizes + rows)

    if compared := [group for group in groups if group.differences]:
        rows = [[each.label, *(_change(group.differences[each.key], each) for group in compared)] for each in metrics]
        yield ReportTable(f"Differences from {report.baseline}", ["", *(group.name for group in compared)], rows)
    yield from (_decisions(group) for group in groups if group.decisions)
    yield from (_rules(group) for group in groups if group.rules)


def as_html(report: Report) -> str:
    plots = [
        (metric, {group.name: _estimate(group.metrics[metric.key]) for group in report.groups})
        for metric in _measured(report)
        if metric.unit != "ms"  # Their figures are too long to stand beside a plot, and the table has them.
    ]
    return render_page(
        "traffic.html",
        title="Traffic report",
        headline=headline(report),
        tables=tables(report),
        plots=plots,
        notes=report.notes,
    )


def _measured(report: Report) -> list[TrafficMetric]:
    return [metric for metric in report.metrics if any(group.metrics[metric.key].n for group in report.groups)]


def _decisions(group: Group) -> ReportTable:
    title = "what enforce would have decided" if group.mode == "report" else "what was decided"
    rows = [
        [each.decision, str(each.turns), _figure(each.share, "share"), _figure(each.reply_differed, "share")]
        for each in group.decisions
    ]
    return ReportTable(f"{group.name}: {title}", ["Decision", "Turns", "Share", "The reply sent did otherwise"], rows)


def _rules(group: Group) -> ReportTable:
    rows = [[str(value) for _, value in counts] for counts in group.rules]
    return ReportTable(f"{group.name}: rules", [name.capitalize() for name in RuleCounts.model_fields], rows)


def _figure(figure: Figure, unit: str) -> str:
    return f"{_interval(figure, unit)} n={figure.n}" if figure.n else "-"


def _change(difference: Interval, metric: TrafficMetric) -> str:
    text = _interval(difference, metric.unit, sign="+")
    if difference.low is None or difference.high is None or difference.low <= 0 <= difference.high:
        return text
    direction = "higher" if difference.low > 0 else "lower"
    verdict = "better" if direction == metric.better else "worse"
    return f"{text} {verdict if metric.better else direction}"


def _interval(interval: Interval, unit: str, sign: str = "") -> str:
    if interval.value is None:
        return "-"
    form = sign + {"share": ".1%", "ms": ".0f", "number": ".2f"}[unit]
    bounds = "" if interval.low is None else f" ({interval.low:{form}} to {interval.high:{form}})"
    return f"{interval.value:{form}}{bounds}"


def _estimate(figure: Figure) -> Estimate | None:
    """A figure with no interval is left to the table, since a dot alone would look certain."""
    return None if figure.low is None else Estimate.model_validate(dict(figure))
