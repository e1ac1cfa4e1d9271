"""How long the user has been away."""

from datetime import datetime, timedelta

from rag_engine.policy.schemas import Frozen

BUCKETS = (
    (timedelta(minutes=5), "very_recent"),
    (timedelta(hours=1), "recent"),
    (timedelta(days=1), "same_day"),
    (timedelta(days=7), "days_gap"),
)
HINTS = {
    "days_gap": "The user last wrote some days ago, so may not have that conversation in mind.",
    "long_gap": "The user last wrote over a week ago, so what you remember of them may be out of date.",
}


class Pause(Frozen):
    seconds_since_last_user_message: float | None = None
    bucket: str = "unknown"


def pause_since(last_message: datetime | None, now: datetime) -> Pause:
    if last_message is None:
        return Pause()
    gap = max(now - last_message, timedelta())
    bucket = next((name for bound, name in BUCKETS if gap < bound), "long_gap")
    return Pause(seconds_since_last_user_message=round(gap.total_seconds(), 3), bucket=bucket)
