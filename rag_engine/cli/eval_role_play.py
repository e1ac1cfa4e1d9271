"""What `rag-engine eval --suite role-play` prints and writes."""

import json
from collections.abc import Sequence
from pathlib import Path

from rag_engine.cli.printing import deliver, say, table_text
from rag_engine.evaluation.role_play import PlayedStory
from rag_engine.evaluation.role_play_report import figures_of, role_play_misses, transcript_lines
from rag_engine.evaluation.rule_trial import SIDES


def report_role_play(played: Sequence[PlayedStory], out: Path) -> bool:
    """Whether every target is met."""
    bare, ours = (figures_of(played, side) for side in SIDES)
    missed = list(role_play_misses(bare, ours))
    say(table_text(["", *SIDES], [[name, figure, ours.rows()[name]] for name, figure in bare.rows().items()]))
    say("\n" + ("\n".join(f"FAIL  {line}" for line in missed) or "ok    Every target is met."))
    stories = [story.model_dump(mode="json") for story in played]
    report = {"bare": bare.model_dump(), "governed": ours.model_dump(), "missed": missed, "stories": stories}
    deliver(json.dumps(report, indent=1, ensure_ascii=False), out / "role-play.json")
    deliver("\n".join(transcript_lines(played)), out / "role-play.txt")
    return not missed
