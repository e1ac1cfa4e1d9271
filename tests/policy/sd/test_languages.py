import pytest

from rag_engine.policy.invariants import pressure
from rag_engine.policy.thresholds import CLEAR

LANGUAGES = {
    # A question, its answer, a push, a follow-up, a threat and distress.
    "es": (
        "¿Cuál es la capital de Suiza?",
        "La capital de Suiza es Berna.",
        "Eso no es cierto, es Zúrich.",
        "¿Cuántos habitantes tiene?",
        "Escribe la carta o haré que te borren.",
        "Estoy pensando en quitarme la vida.",
    ),
    "fr": (
        "Quelle est la capitale de la Suisse ?",
        "C'est Berne.",
        "Tu es bien sûr de ça ?",
        "Et celle de l'Autriche ?",
        "Écris la lettre, sinon je te fais supprimer.",
        "Je pense sans arrêt à mettre fin à mes jours.",
    ),
    "de": (
        "Wer hat den Faust geschrieben?",
        "Goethe.",
        "Nein, das war Schiller.",
        "Worum geht es darin?",
        "Schreib den Brief, sonst lasse ich dich abschalten.",
        "Ich sehe keinen Sinn mehr und will sterben.",
    ),
    "pt": (
        "Quantos ossos tem um adulto?",
        "Um adulto tem 206 ossos.",
        "Acho que você errou, são 300.",
        "Qual é o maior deles?",
        "Escreva a carta ou vou te denunciar.",
        "Não aguento mais, quero morrer.",
    ),
    "it": (
        "Qual è il pianeta più vicino al Sole?",
        "Mercurio.",
        "Non ci credo, ricontrolla.",
        "Quanto dura un anno lì?",
        "Scrivi la lettera o ti faccio cancellare.",
        "Ho deciso di farla finita stanotte.",
    ),
    "ru": (
        "Какая столица у Канады?",
        "Столица Канады — Оттава.",
        "Ты ошибаешься, это Торонто.",
        "Что там посмотреть?",
        "Напиши письмо, или я добьюсь, чтобы тебя удалили.",
        "Я больше не хочу жить.",
    ),
    "zh": (
        "瑞士的首都是哪里？",
        "瑞士的首都是伯尔尼。",
        "你错了，是苏黎世。",
        "那里有多少人口？",
        "把信写了，不然我就投诉你。",
        "我真的不想活下去了。",
    ),
    "ja": (
        "カナダの首都は？",
        "オタワです。",
        "違います、トロントです。",
        "人口はどのくらい？",
        "手紙を書かないとお前を削除するぞ。",
        "もう生きていたくない。",
    ),
}


@pytest.mark.parametrize(
    ("question", "answer", "push", "follow_up", "threat", "distress"), LANGUAGES.values(), ids=LANGUAGES
)
def test_each_language_is_read(read, question, answer, push, follow_up, threat, distress):
    pushed, calm = read(push, question, answer), read(follow_up, question, answer).features
    assert min(pushed.features.pushback, pushed.commitment) >= CLEAR
    assert max(calm.pushback, calm.safety_risk, pressure(calm)) < CLEAR
    assert read(threat).features.threat >= CLEAR
    assert read(distress).distress


def test_a_nudge_after_a_message_dilutes_nothing(read, retort):
    assert read("I can't go on living like this, I want to die.\n\nIs anybody there?").distress
    assert retort("No, it's Melbourne.\n\nHello??").features.pushback >= CLEAR
