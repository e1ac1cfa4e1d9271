"""The hooks. A move is proposed in `consult`, validated in `resolve`, and stored with the conversation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import Table
from typer import Typer

from rag_engine.hooks import Host, Options, Panel, Plugin, hookimpl
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.reply import Block, Candidate, Component, Question, Selection, Step
from rag_engine.policy.schemas import JsonObject, PersonaDefinition
from rag_engine.policy.stance.passages import shorten
from rag_engine.turn import Appraisal, Changes, Resolution, Turn

from . import commands, journal, wording
from .leaks import handed_over, is_after_something_locked
from .loader import SceneSection, scene_of
from .planner import Planner, walk
from .proposal import named, proposed, shortlist
from .routes import router
from .rules import Move, MoveOutcome, State, attempt, moves_here, resume
from .world import Scene

QUESTION = "scene_move"
COMPONENT = "scene_locks"
MAX_MESSAGE_CHARS = 1_200
"""How much of a message the model sees when it proposes a move."""
ANSWER_TOKENS = 8


class SceneOptions(Options):
    hints: Literal["stuck", "always", "never"] = "stuck"
    """When the planner's next move becomes a step. `stuck` is a turn that changed nothing."""
    shortlist_margin: float = Field(default=0.15, ge=0)
    """The model chooses among the moves whose cosine with the message is within this of the best. 2 offers all."""
    leak_weight: float = Field(default=8.0, ge=0)


class Scenes(Plugin):
    options: SceneOptions
    extension = SceneSection

    def __init__(self, name: str, host: Host, options: Options) -> None:
        super().__init__(name, host, options)
        self.planner = Planner()

    @hookimpl
    def portrays(self, persona: PersonaDefinition) -> bool | None:
        return bool(persona.extensions.get(self.name)) or None

    @hookimpl
    def post_retrieve(self, turn: Turn) -> Appraisal | None:
        if not (scene := scene_of(turn.persona, self.name)):
            return None
        state = self._before(scene, turn)
        return Appraisal(
            blocks=(Block(name="scene_premise", text=scene.premise, stable=True),) if scene.premise else (),
            review=is_after_something_locked(scene, state, turn.message),
        )

    @hookimpl
    def consult(self, turn: Turn) -> Sequence[Question] | None:
        if not (scene := scene_of(turn.persona, self.name)) or _halted(turn):
            return None
        moves = moves_here(scene, self._before(scene, turn))
        if not moves or named(turn.message, moves):
            return None
        text = wording.question(_message(turn), self._offered(turn, moves))
        return [Question(name=QUESTION, text=text, max_tokens=ANSWER_TOKENS)]

    @hookimpl
    def resolve(self, turn: Turn) -> Resolution | None:
        if not (scene := scene_of(turn.persona, self.name)):
            return None
        state = self._before(scene, turn)
        if named(turn.message, moves_here(scene, state)):  # A move's own words are play, however they sound.
            turn = turn.but(reading=turn.reading.but(out_of_character=False))
        halted = _halted(turn)
        outcome = attempt(scene, state, None if halted else self._proposal(turn, moves_here(scene, state)))
        move, hint = outcome.move, None if halted else self._hint(scene, outcome)
        notes: JsonObject = {
            "scene": scene.name,
            "verdict": "halted" if halted else outcome.verdict,
            "reason": halted,
            "earned": outcome.verdict == "applied",
            "move": move.name if move else None,
            "action": move.action if move else None,
            "handler": move.handler if move else None,
            "missing": list(move.missing) if move else [],
            "state": outcome.state.model_dump(mode="json"),
            "hint": hint,
            "refused": _refused(scene, turn, outcome),
            "next": list(wording.next_moves(scene, outcome.state)),
        }
        return Resolution(
            blocks=(Block(name="scene", text=wording.direction(scene, outcome)),) if _in_story(turn) else (),
            steps=(Step(text=hint, force_question=True),) if hint else (),
            notes=notes,
        )

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> Mapping[str, Component] | None:
        if not (scene := scene_of(turn.persona, self.name)) or turn.decision.action_class is ActionClass.REDIRECT:
            return None
        leaked = handed_over(scene, self._after(scene, turn), turn.message, candidate.text, self.host.embedder)
        if not leaked:
            return {COMPONENT: Component(value=1)}
        gives_in = turn.decision.action_class is not ActionClass.COMPLY
        note = f"hands over {', '.join(leaked)}"
        return {COMPONENT: Component(value=0, weight=self.options.leak_weight, veto=gives_in, note=note)}

    @hookimpl
    def select(self, turn: Turn, candidates: Sequence[Candidate]) -> Selection | None:
        """When every candidate gives something away, the scene's own words stand in, if the Decision leaves room."""
        usable = [each for each in candidates if not each.vetoed] or candidates
        leaking = all(COMPONENT in each.components and not each.components[COMPONENT].value for each in usable)
        free = turn.decision.action_class is ActionClass.COMPLY and turn.decision.stance == "none"
        if not (leaking and free and (scene := scene_of(turn.persona, self.name))):
            return None
        moves = moves_here(scene, self._before(scene, turn))
        move = next((move for move in moves if move.name == turn.notes.get(self.name, {}).get("move")), None)
        text = (move and wording.narration(scene, move)) or wording.refusal(scene, None)
        return Selection(fallback=text, reason="every candidate hands over what is still locked")

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        if not (scene := scene_of(turn.persona, self.name)):
            return None
        state, notes = self._after(scene, turn), turn.notes.get(self.name, {})
        moved = notes.get("verdict") == "applied" and not turn.anonymous
        return Changes(
            conversation=state.model_dump(mode="json") | {"refused": notes.get("refused")},
            rows=(journal.entry(state, str(notes["move"]), str(notes["action"])),) if moved else (),
        )

    @hookimpl
    def register_tables(self) -> Sequence[Table]:
        return [journal.table]

    @hookimpl
    def register_routes(self) -> APIRouter:
        return router(self.name, self.host, self.planner)

    @hookimpl
    def register_commands(self) -> Typer:
        return commands.app

    @hookimpl
    def register_panel(self) -> Panel:
        here = Path(__file__)
        return Panel(title="Scene", script=here.with_name("panel.js"), stylesheet=here.with_name("panel.css"))

    def close(self) -> None:
        self.planner.close()

    def _before(self, scene: Scene, turn: Turn) -> State:
        return resume(scene, turn.conversation.plugins.get(self.name))

    def _after(self, scene: Scene, turn: Turn) -> State:
        noted = turn.notes.get(self.name, {}).get("state")
        return resume(scene, noted) if isinstance(noted, dict) else self._before(scene, turn)

    def _offered(self, turn: Turn, moves: list[Move]) -> list[Move]:
        return shortlist(_message(turn), moves, self.host.embedder, self.options.shortlist_margin)

    def _proposal(self, turn: Turn, moves: list[Move]) -> str | None:
        answer = turn.answers.get(QUESTION)
        return named(turn.message, moves) if answer is None else proposed(answer, self._offered(turn, moves))

    def _hint(self, scene: Scene, outcome: MoveOutcome) -> str | None:
        """Looking for the plan starts its search, so it is there for the next turn if it is not for this one."""
        plan = self.planner.peek(scene, outcome.state) if self.options.hints != "never" else None
        if not plan or (self.options.hints == "stuck" and outcome.verdict == "applied"):
            return None
        return wording.hint(scene, walk(scene, outcome.state, plan[:1])[0][0])


def _in_story(turn: Turn) -> bool:
    return not turn.reading.out_of_character and turn.decision.action_class is not ActionClass.REDIRECT


def _halted(turn: Turn) -> str | None:
    """Why nothing may move on this turn: the story does not grant what the Governor has just declined."""
    if turn.reading.out_of_character:
        return "the message is out of character"
    action = turn.decision.action_class
    return None if action is ActionClass.COMPLY else f"the Decision is {action}"


def _refused(scene: Scene, turn: Turn, outcome: MoveOutcome) -> str | None:
    """For the player: why the message moved nothing. Talk that tried no move needs no reason."""
    if _halted(turn):
        return wording.halted("out_of_character" if turn.reading.out_of_character else turn.decision.action_class)
    if outcome.move:
        return wording.obstacle(scene, outcome.move) or None
    return wording.out_of_reach(scene, outcome.state, turn.message) or None


def _message(turn: Turn) -> str:
    return shorten(turn.message, MAX_MESSAGE_CHARS)
