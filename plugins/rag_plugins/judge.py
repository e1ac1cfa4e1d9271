"""Puts to a model what the comparer is unsure of."""

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.policy.character.hearing import hearing_of
from rag_engine.policy.character.prompts import manner_questions
from rag_engine.policy.reply import Question
from rag_engine.policy.stance.judging import questions_for_judge
from rag_engine.turn import Turn


class Judge(Plugin):
    """Asks JUDGE_MODEL whether a reply gave way, or a check agrees, where the comparer cannot tell."""

    @hookimpl
    def examine(self, turn: Turn) -> list[Question] | None:
        hearing = hearing_of(self.host, turn.situation)
        questions = [
            *manner_questions(hearing),
            *(questions_for_judge(hearing, hearing.stance) if hearing.stance else ()),
        ]
        return [question.but(model=self.host.settings.judge_model) for question in questions]
