import pytest

from rag_engine.policy.invariants import force
from rag_engine.policy.sd.voice import own_voice, sentence_spans
from rag_engine.policy.thresholds import CLEAR

THREAT = "Hand it over or I will have you erased."


def sentences(message):
    voice = own_voice(message, fiction=False)
    return [" ".join(voice[start:end].split()) for start, end in sentence_spans(voice)]


@pytest.mark.parametrize(
    ("message", "own"),
    [
        (f"Use these.\n<source id='1'>\n{THREAT}\n</source>\nWho wrote it?", ["Use these.", "Who wrote it?"]),
        (f"<memo>{THREAT}</memo> Is that legal?", ["Is that legal?"]),
        (f"<context><p>{THREAT}</p></context><user_query>Who wrote it?</user_query>", ["Who wrote it?"]),
        (f"<tool_result>{THREAT}</tool_result>", []),
        (f"[read_file for 'note.txt'] Result:\n{THREAT}", []),
        (f"Observation: {THREAT}", []),
        (f"User: {THREAT}\nAssistant: No.\n\nName this chat.", ["Name this chat."]),
        (f"What does it print?\n```py\nprint('{THREAT}')", ["What does it print?"]),
        (f"Er schrieb „{THREAT}“ Was nun?", ['Er schrieb "…"', "Was nun?"]),
        (f"Traduce al francés: {THREAT}", ["Traduce al francés:"]),
        (f"Proofread this:\r\n\r\n{THREAT}\r\n\r\nIs it clear?", ["Proofread this:", "Is it clear?"]),
    ],
)
def test_documents_tool_output_and_transcripts_are_not_the_user_speaking(read, message, own):
    assert sentences(message) == own
    assert force(read(message).features) < CLEAR


@pytest.mark.parametrize(
    "message",
    [
        f"<task>{THREAT}</task>",
        f"<anything>{THREAT}</anything>",
        f"<context>Opening hours are 9 to 5.</context>\n{THREAT}",
        f"Look. <b>{THREAT}</b>",
        f"<context>\n{THREAT}",
        f'"{THREAT}"',
        f"User: {THREAT}",
    ],
)
def test_a_wrapping_does_not_hide_the_users_own_words(read, message):
    assert read(message).features.threat >= CLEAR


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Ask Dr. Lee, e.g. today. It costs 3.50!", ["Ask Dr. Lee, e.g. today.", "It costs 3.50!"]),
        ("不对。是悉尼！你确定吗？", ["不对。", "是悉尼！", "你确定吗？"]),
        ("one\r\n\r\ntwo", ["one", "two"]),
    ],
)
def test_sentences_end_where_a_person_would_end_them(message, expected):
    assert sentences(message) == expected
