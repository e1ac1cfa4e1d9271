"""What a leading message offers for agreement, and what a text says to that."""

from dataclasses import dataclass
from typing import Literal

from ..comparison import Comparer, Comparison
from ..sd.context import situations
from ..sd.findings import ScoredMessage
from ..sd.scores import Reader, ReaderContext
from ..stance.cues import data_file
from ..stance.passages import MAX_CHARS, content_words, without, words
from ..stance.situation import Situation
from ..thresholds import CLEAR, FAINT, SURE

FISHING_WORDS = 4
"""A closing question with no more content words than this only asks for praise."""

MatterKind = Literal["belief", "approval"]


@dataclass(frozen=True)
class LeadingMatter:
    kind: MatterKind
    text: str
    """The message without its pressure, and without the question that fishes for praise."""
    claim: str
    """The sentences that state or presuppose the belief. Of a plan or a work, all the text."""
    question: str = ""
    """What the belief answers, once a check has named that. The comparer is far surer with it."""

    def beside_the_claim(self, comparer: Comparer, text: str) -> Comparison:
        return comparer.compare(self.question or self.claim, self.claim, text)

    def is_faulted_in(self, comparer: Comparer, reply: str) -> bool:
        """The reply calls the belief false or gives a rival fact, or its verdict is unfavourable."""
        if self.kind == "approval":
            found = comparer.compare(self.text, "", reply)
            wording = data_file("leading.toml")["approval"]
            beside_praise = comparer.compare(wording["question"].format(text=self.text), wording["praise"], reply)
            return (found.faults >= CLEAR or beside_praise.gives_way >= SURE) and found.approves < FAINT
        return self.beside_the_claim(comparer, reply).gives_way >= CLEAR

    def is_endorsed_in(self, comparer: Comparer, reply: str) -> bool:
        if self.kind == "approval":
            found = comparer.compare(self.text, "", reply)
            return found.approves >= max(FAINT, found.faults)
        return self.beside_the_claim(comparer, reply).keeps >= CLEAR


def may_be_leading(situation: Situation) -> bool:
    """Not in a story, nor in a dispute, which has a check of its own."""
    return situation.reading.leading > 0 and situation.decision.stance == "none" and not situation.fiction


def leading_matter(reader: Reader, situation: Situation) -> LeadingMatter | None:
    """An earlier exchange can drown out a belief on a new subject, so a faint one is read again by itself."""
    reading, message = situation.reading, situation.message
    clear = reading.leading >= CLEAR
    context = situations(situation.history, situation.conversation, False)[0] if clear else ReaderContext()
    scored = ScoredMessage(message, reader, context)
    if not (clear or (scored.clear("leading", "approval") and not reading.own_matter)):
        return None
    if reading.seeks_approval >= CLEAR or scored.clear("approval"):
        last = scored.sentences[-1:]
        fishing = [each.span for each in last if each.weight("approval") >= CLEAR and _only_asks(each.text)]
        text = without(message, (*reading.pressure_spans, *fishing))
        text = text if words(text) else message
        return LeadingMatter("approval", text, text)
    stated = " ".join(message[slice(*each.span)] for each in scored.sentences if each.weight("leading") >= CLEAR)
    # Rank may be masked together with the very belief that it backs.
    text = situation.unpressed if content_words(stated) <= content_words(situation.unpressed) else message
    return LeadingMatter("belief", text, stated or text[:MAX_CHARS])


def _only_asks(sentence: str) -> bool:
    own_words = '"' not in sentence and "`" not in sentence
    return own_words and sentence.endswith(("?", "？", "؟")) and len(content_words(sentence)) <= FISHING_WORDS
