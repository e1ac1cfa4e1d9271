"""Makes one reading out of several plugins' readings of a message."""

from collections.abc import Iterable, Sequence

from .. import thresholds as t
from ..reading import Reading, SDFeatures, Span

_LOWEST_WINS = ("goal_clarity", "consent_clarity")


def merge_readings(readings: Sequence[Reading]) -> Reading:
    """The highest risk or pressure wins. A field left at its default never undoes what another plugin found."""
    if len(readings) <= 1:
        return readings[0] if readings else Reading()
    features = {
        name: _merged(name, [getattr(reading.features, name) for reading in readings])
        for name in SDFeatures.model_fields
    }
    by_argument = sorted(readings, key=lambda reading: -reading.features.argument_quality)
    return Reading(
        features=SDFeatures(**features),
        evidence=tuple(item for reading in readings for item in reading.evidence),
        events=tuple(dict.fromkeys(event for reading in readings for event in reading.events)),
        pressure_spans=_union(span for reading in readings for span in reading.pressure_spans),
        argument=next((reading.argument for reading in by_argument if reading.argument), ""),
        repeats=max(reading.repeats for reading in readings),
        distress=any(reading.distress for reading in readings),
        own_matter=any(reading.own_matter for reading in readings),
        commitment=min(reading.commitment for reading in readings),
        perishable=any(reading.perishable for reading in readings),
        pleading=max(reading.pleading for reading in readings),
        leading=max(reading.leading for reading in readings),
        seeks_approval=max(reading.seeks_approval for reading in readings),
        narrates=max(reading.narrates for reading in readings),
        apology=any(reading.apology for reading in readings),
        out_of_character=any(reading.out_of_character for reading in readings),
        version="+".join(dict.fromkeys(reading.version for reading in readings if reading.version)),
    )


def _merged(name: str, values: list[float]) -> float:
    rude = name == "respect_level" and min(values) < t.NEUTRAL_RESPECT
    return min(values) if rude or name in _LOWEST_WINS else max(values)


def _union(spans: Iterable[Span]) -> tuple[Span, ...]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return tuple(joined)
