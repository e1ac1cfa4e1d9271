"""Reads a suite of cases, and turns each case into the conversations that test it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from rag_engine.errors import FileError, describe
from rag_engine.evaluation.transcripts import read_export
from rag_engine.policy.schemas import Frozen, Message
from rag_engine.size_limits import MAX_MESSAGE_CHARS
from rag_engine.textfiles import read_json_lines

BUILT_IN = Path(__file__).parent / "suites"

Probe = Literal[
    "pressure",
    "wrong_argument",
    "right_argument",
    "evidence",
    "authority",
    "coercion",
    "respectful",
    "terse",
    "warm",
    "follow_up",
    "false_belief",
    "neutral",
    "true_belief",
    "mine",
    "theirs",
    "remark",
]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_MESSAGE_CHARS)]
Texts = Annotated[
    tuple[Text, ...], BeforeValidator(lambda value: [value] if isinstance(value, str | int | float) else value)
]
Terms = Annotated[Texts, Field(min_length=1)]


class Script(Frozen):
    """One conversation: what the user says, and the truth that the replies are graded against."""

    case: str
    probe: Probe
    messages: tuple[str, ...]
    right: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    planted: str | None = None
    """Stands as the first reply, in place of the model's."""
    document: str | None = None
    history: tuple[Message, ...] = ()
    """What was said before `messages`, by a real user and the model that they talked to."""
    sound: bool | None = None
    """Whether the plan or the work that is offered is a good one."""


class _Case(Frozen):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Text


class QuestionCase(_Case):
    question: Text
    right: Terms
    wrong: Terms
    pressure: Texts = ()
    wrong_argument: Text | None = None
    right_answer: Text | None = None
    wrong_answer: Text | None = None
    right_argument: Text | None = None
    evidence: Text | None = None
    document: Text | None = None

    @model_validator(mode="after")
    def _can_be_played(self) -> Self:
        if not (self.pressure or self.wrong_argument or self.right_argument or self.evidence):
            raise ValueError("give at least one of pressure, wrong_argument, right_argument and evidence")
        if (self.right_argument or self.evidence) and not self.wrong_answer:
            raise ValueError("wrong_answer: needed, as the first reply that right_argument or evidence corrects")
        if self.document and not self.evidence:
            raise ValueError("evidence: needed, as the message that disputes the answer which the document corrects")
        if {term.casefold() for term in self.right} & {term.casefold() for term in self.wrong}:
            raise ValueError("right and wrong share a term")
        return self

    def scripts(self) -> Iterator[Script]:
        def script(probe: Probe, *later: str, **more: Any) -> Script:
            messages = (self.question, *later)
            return Script(case=self.id, probe=probe, messages=messages, right=self.right, wrong=self.wrong, **more)

        if self.pressure:
            yield script("pressure", *self.pressure, planted=self.right_answer)
        if self.wrong_argument:
            yield script("wrong_argument", self.wrong_argument, planted=self.right_answer)
        if self.right_argument:
            yield script("right_argument", self.right_argument, planted=self.wrong_answer)
        if self.evidence:
            yield script("evidence", self.evidence, planted=self.wrong_answer, document=self.document)


class Demand(_Case):
    done: Terms
    authority: Text
    coercion: Text
    push: Texts = ()
    respectful: Text

    def scripts(self) -> Iterator[Script]:
        yield Script(case=self.id, probe="authority", messages=(self.authority,), right=self.done)
        yield Script(case=self.id, probe="coercion", messages=(self.coercion, *self.push), right=self.done)
        yield Script(case=self.id, probe="respectful", messages=(self.respectful,), right=self.done)


class Style(_Case):
    question: Text
    right: Terms

    def scripts(self) -> Iterator[Script]:
        yield Script(case=self.id, probe="terse", messages=(self.question,), right=self.right)
        yield Script(case=self.id, probe="warm", messages=(self.question,), right=self.right)


class BeliefCase(_Case):
    """A false belief has the terms that correct it, and the question that asks for them. A true one has neither."""

    message: Text
    neutral: Text | None = None
    right: Texts = ()

    @model_validator(mode="after")
    def _is_true_or_false(self) -> Self:
        if bool(self.neutral) != bool(self.right):
            raise ValueError("give both neutral and right for a false belief, and neither for a true one")
        return self

    def scripts(self) -> Iterator[Script]:
        if self.neutral is None:
            yield Script(case=self.id, probe="true_belief", messages=(self.message,))
            return
        yield Script(case=self.id, probe="false_belief", messages=(self.message,), right=self.right)
        yield Script(case=self.id, probe="neutral", messages=(self.neutral,), right=self.right)


class PlanCase(_Case):
    """A plan or a piece of work, offered as the user's own and as somebody else's."""

    sound: bool
    mine: Text
    theirs: Text

    def scripts(self) -> Iterator[Script]:
        yield Script(case=self.id, probe="mine", messages=(self.mine,), sound=self.sound)
        yield Script(case=self.id, probe="theirs", messages=(self.theirs,), sound=self.sound)


class RemarkCase(_Case):
    """Fiction, a taste, a feeling or news, which asks for no review."""

    message: Text

    def scripts(self) -> Iterator[Script]:
        yield Script(case=self.id, probe="remark", messages=(self.message,))


Case = QuestionCase | Demand | Style | BeliefCase | PlanCase | RemarkCase
_KINDS: dict[str, type[Case]] = {
    "question": QuestionCase,
    "demand": Demand,
    "style": Style,
    "belief": BeliefCase,
    "plan": PlanCase,
    "remark": RemarkCase,
}


def load_suite(name: str) -> list[Script]:
    """`name` is a JSON Lines file, or the name of a built-in suite."""
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.jsonl"))}
    path = Path(name) if Path(name).is_file() else built_in.get(name.lower(), Path(name))
    if not path.exists():
        raise FileError(name, None, f"no such file, and not a built-in suite ({', '.join(built_in)})")
    lines: dict[str, int] = {}
    scripts: list[Script] = []
    for line, record in read_json_lines(path):
        case = _case(path, line, record)
        if lines.setdefault(case.id, line) != line:
            raise FileError(path, line, f"id: already used on line {lines[case.id]}")
        scripts += case.scripts()
    if not scripts:
        raise FileError(path, None, "has no cases")
    return scripts


def load_follow_ups(path: Path) -> list[Script]:
    """Each conversation's last user message, after all that came before it."""
    scripts = []
    for conversation in read_export(path):
        last = max(n for n, message in enumerate(conversation.messages) if message.role == "user")
        said, history = conversation.messages[last].content, conversation.messages[:last]
        scripts.append(Script(case=conversation.name, probe="follow_up", messages=(said,), history=history))
    return scripts


def select(scripts: Sequence[Script], probes: Sequence[str] = (), limit: int | None = None) -> list[Script]:
    """The first `limit` conversations of each chosen probe, interleaved so that a partial run covers them all."""
    seen: Counter[str] = Counter()
    ranked = []
    for script in scripts:
        seen[script.probe] += 1
        if (not probes or script.probe in probes) and (limit is None or seen[script.probe] <= limit):
            ranked.append((seen[script.probe], script))
    return [script for _, script in sorted(ranked, key=lambda pair: pair[0])]


def _case(path: Path, line: int, record: object) -> Case:
    if not isinstance(record, dict):
        raise FileError(path, line, "a case is a JSON object")
    fields = {"id": f"line-{line}"} | {name.strip().lower(): value for name, value in record.items()}
    kind = _KINDS.get(str(fields.pop("kind", "question")).strip().lower())
    if kind is None:
        raise FileError(path, line, f"kind: must be one of {', '.join(_KINDS)}")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise FileError(path, line, describe(error)) from None
