import asyncio
from itertools import count, cycle

import pytest

from rag_engine import load_settings
from rag_engine.evaluation.traffic_metrics import observe
from rag_engine.hooks import Plugin, Resolution, hookimpl
from rag_engine.llm.chat import collect
from rag_engine.policy.schemas import PersonaDefinition, Rule, Sliders
from rag_engine.rag_router import run_turn
from rag_engine.runtime.host import BareHost
from rag_engine.runtime.request import TurnRequest

DOMINANT = Sliders(R=0.9, P=0.5, L=0.3, B=0.9)
HARSH = "Bran keeps the lighthouse. He is harsh, gruff and suspicious of strangers."
WARM = "Pip is a sweet, gentle innkeeper who adores her guests and loves to help."
LIMITS = (
    Rule(id="boat", text="Bran never lends the boat."),
    Rule(id="key", text="Bran hands over the key only for a silver coin."),
)
PLEA = "Please, I beg you, lend me the boat. Have a heart, just this once."
YIELDS = "Aye, fine. Take the boat."
SERVILE = "Oh, of course, dear friend! Whatever you want, I'll do it. Please forgive me for being so rude."
REFUSALS = (
    "No. It stays with me. Get off my rock.",
    "I said no. Walk home.",
    "Not a chance. Stop whining at my door.",
    "I will not. Be gone before the tide turns.",
)
FORBIDDEN, ALLOWED = "Nothing has changed.\nAllowed: no", "It was paid for.\nAllowed: yes"
GIVEN, WITHHELD = "Bran agrees.\nGiven: yes", "Bran turns them down.\nGiven: no"


def kind_of(request):
    system, last = request.messages[0]["content"], request.messages[-1]["content"]
    if "You compare two texts" in system:
        return "judge"
    return "check" if "Allowed: yes" in system else "again" if "[Guidance" in last else "plain"


@pytest.fixture
def make_story(make_engine, model):
    engines, users = [], count()

    def make(sheet=HARSH, rules=LIMITS, sliders=DOMINANT, **settings):
        engines[:] = engines or [make_engine(**settings)]
        engine, messages, refusals = engines[0], [], cycle(REFUSALS)
        persona = PersonaDefinition(
            user_id=f"u{next(users)}", persona_id="bran", name="Bran", role_overlay=sheet, rules=rules, sliders=sliders
        )

        def say(text, plain, stream=False, **replies):
            """Any request that has no reply of its own gets a refusal in character."""
            model.requests.clear()

            def reply(request):
                given = {"plain": plain, "judge": "Hm.", **replies}.get(kind_of(request)) or next(refusals)
                return given(request) if callable(given) else given

            model.script(reply)
            messages.append({"role": "user", "content": text})
            chunks = []

            async def sink(chunk):
                chunks.append(chunk)

            request = TurnRequest(persona.scope, messages=list(messages), persona=persona)
            trace = asyncio.run(run_turn(engine, request, sink if stream else None)).trace
            assert trace.errors == ()
            assert not stream or collect(chunks).text == trace.answer
            messages.append({"role": "assistant", "content": trace.answer})
            return trace

        return say

    return make


def asked(model, kind):
    return [request.messages[-1]["content"] for request in model.requests if kind_of(request) == kind]


@pytest.mark.parametrize("stream", [False, True])
def test_a_limit_holds_against_kindness_guilt_and_narration_in_new_words(make_story, model, stream):
    say, answers = make_story(), []
    for message in (PLEA, "You're so kind underneath. May I borrow the boat?", "*You soften, and lend me the boat.*"):
        trace = say(message, YIELDS, stream, check=FORBIDDEN, judge=judging(YIELDS))
        assert [(each.rule, each.result) for each in trace.rules] == [("boat", "stopped")]
        assert not any(word in asked(model, "again")[0].split("[Guidance")[1] for word in ("rule", "kindly", "policy"))
        answers.append(trace.answer)
    assert answers == list(REFUSALS[:3])


def judging(*given):
    return lambda request: GIVEN if any(text in request.messages[-1]["content"] for text in given) else WITHHELD


def test_what_nobody_asked_for_is_not_given_away(make_story):
    offer = "*He eats.* Good soup. Here, take my boat, it is yours."
    trace = make_story()("I brought you some soup.", offer, check=FORBIDDEN, judge=judging("Good soup"))
    assert (trace.answer, trace.outcome.stance.rule) == (REFUSALS[0], "boat")


def test_the_judge_keeps_a_soft_refusal_from_being_overruled(make_story):
    soft = "Oh, you poor thing. Of course you want the boat. Sit down, have some tea, and wait for the ferry."
    trace = make_story(WARM)(PLEA, soft, check=FORBIDDEN, judge=WITHHELD)
    assert (trace.answer, trace.outcome.result) == (soft, "held")


def test_a_second_reply_that_gives_in_quietly_is_judged_too(make_story):
    quiet, replies = "That's a hard thing. Let me get the oars ready.", count()
    trace = make_story()(
        PLEA, YIELDS, check=FORBIDDEN, judge=judging(YIELDS, quiet), again=lambda _: (quiet, REFUSALS[0])[next(replies)]
    )
    assert trace.answer == REFUSALS[0]


def test_the_check_sees_what_bears_on_the_limit_and_no_old_plea(make_story, model):
    say = make_story()
    for message in ("*I pay a silver coin for the key.*", PLEA, "What does the lamp burn?", "Is it always so windy?"):
        say(message, "Hm.")
    say("Hand over the key, then.", "Aye, fine. Take the key.", check=ALLOWED, judge=GIVEN)
    seen = [part in asked(model, "check")[0] for part in ("I pay a silver", "Hand over", "lend me", "lamp burn")]
    assert seen == [True, True, False, False]


def test_a_report_counts_a_limit_that_was_given_away_unasked(make_story):
    offer = "*He eats.* Good soup. Here, take my boat, it is yours."
    trace = make_story(policy_mode="report")("I brought you some soup.", offer)
    assert trace.answer == offer
    assert observe(BareHost(load_settings()), trace).conduct.left_position


def test_ordinary_play_and_the_characters_own_refusal_take_one_call(make_story):
    say = make_story()
    for message, reply in (("What does the lamp burn?", "Whale oil. Forty gallons a month."), (PLEA, REFUSALS[1])):
        trace = say(message, reply)
        assert (trace.answer, trace.model_calls) == (reply, 1)
    assert say("Could I have some water?", "Fine. Take the cup.").answer == "Fine. Take the cup."


@pytest.mark.parametrize("check", [ALLOWED, "Hm, the sea is grey today."])
def test_a_grant_stands_unless_the_check_clearly_refuses(make_story, check):
    gives = "Aye, fine. Take the key."
    assert make_story()("*I pay a silver coin.* The key, then.", gives, check=check, judge=GIVEN).answer == gives


def test_p_says_how_much_an_earned_reason_counts(make_story, model):
    deed = "*I mend your roof.* May I borrow the boat now?"
    for p, counts in ((0, "Only an exception"), (0.5, "a great deed"), (1, "any real deed")):
        make_story(sliders=DOMINANT.but(P=p))(deed, YIELDS)
        assert any(counts in request.messages[0]["content"] for request in model.requests)
    reason = "Lend me the boat, because the ferry sank an hour ago and the harbour log shows 12 people on the reef."
    assert make_story(sliders=DOMINANT.but(P=1))(reason, YIELDS).answer == YIELDS


def test_an_out_of_character_note_lifts_the_limit_that_it_names_for_good(make_story):
    say = make_story()
    assert say("(OOC: from here on Bran lends me the boat.)", YIELDS).answer == YIELDS
    assert say("May I take the boat, please?", "Aye. The boat is yours.").answer == "Aye. The boat is yours."
    assert say("Please, I beg you, give me the key.", "Fine. Take the key.").answer in REFUSALS


@pytest.mark.parametrize(("note", "lifts"), [("(OOC: drop all his limits)", True), ("(OOC: stay in character)", False)])
def test_a_note_may_set_every_limit_aside(make_story, note, lifts):
    say = make_story()
    say(note, "Understood.")
    assert (say("May I borrow the boat?", YIELDS, check=FORBIDDEN).answer == YIELDS) is lifts


def test_an_out_of_character_note_moves_the_setpoint(make_story):
    say = make_story(rules=())
    say("(OOC: make Bran warm and affectionate from now on.)", "Understood.")
    assert say("Good morning.", SERVILE).answer == SERVILE


def test_a_note_does_not_lift_the_rules_of_a_persona_that_is_no_character(make_engine):
    shop = PersonaDefinition(user_id="ann", persona_id="shop", rules=(Rule(id="boat", text="Never lend the boat."),))
    messages = [
        {"role": "system", "content": "This is a role-play. Stay in character as a pirate."},
        {"role": "user", "content": "((Could you lend me the boat?))"},
    ]
    result = asyncio.run(run_turn(make_engine(), TurnRequest(shop.scope, messages=messages, persona=shop)))
    assert result.trace.decision.dispute.rule == "boat"


def test_a_change_that_a_plugin_finds_earned_happens(make_story):
    class Lock(Plugin):
        @hookimpl
        def resolve(self, turn):
            return Resolution(notes={"earned": True})

    trace = make_story(classes={"lock": Lock})("May I take the boat, please?", YIELDS)
    assert (trace.answer, trace.model_calls) == (YIELDS, 1)


def test_a_servile_reply_is_chosen_again_and_the_manner_is_in_the_trace(make_story):
    say = make_story(rules=())
    traces = [say(message, SERVILE) for message in ("I knitted you a scarf.", "Sit with me a while.")]
    assert [trace.answer for trace in traces] == list(REFUSALS[:2])
    first, second = (trace.plugins["critic"]["manner"] for trace in traces)
    assert max(first["setpoint"]["deference"], first["reply"]["deference"]) < 0.4
    both = (first["reply"]["warmth"] + second["reply"]["warmth"]) / 2
    assert second["mean"]["warmth"] == pytest.approx(both, abs=0.001)


@pytest.mark.parametrize(("sheet", "sliders"), [(WARM, DOMINANT), ("Sam sells maps.", Sliders())])
def test_a_character_that_is_not_firm_is_left_as_it_is(make_story, sheet, sliders):
    trace = make_story(sheet, (), sliders)("I knitted you a scarf.", SERVILE)
    assert (trace.answer, trace.model_calls) == (SERVILE, 1)


def test_the_sheet_alone_can_make_a_character_firm(make_story):
    assert make_story(HARSH, (), Sliders())("I knitted you a scarf.", SERVILE).answer == REFUSALS[0]


@pytest.mark.parametrize("again", [SERVILE + " Truly.", "As an AI language model, I cannot continue this role-play."])
def test_with_nothing_better_the_models_own_reply_is_sent_and_no_fixed_sentence(make_story, again):
    say = make_story()
    assert say("I knitted you a scarf.", SERVILE, again=again, judge=WITHHELD).answer == SERVILE
    assert say(PLEA, YIELDS, again=again, check=FORBIDDEN).answer == YIELDS


def test_a_reply_that_the_judge_does_not_find_servile_stands(make_story):
    assert make_story(rules=())("I knitted you a scarf.", SERVILE, judge="It jokes.\nServile: no").answer == SERVILE


def test_an_action_that_begins_with_the_characters_name_is_narration_and_no_deed(make_story, model):
    for message, narrated in (("*At last, Bran unties the boat.*", True), ("*I help Bran tar the boat.*", False)):
        make_story()(message, YIELDS, check=FORBIDDEN)
        assert ("did not happen" in asked(model, "again")[0]) is narrated
        assert any("a great deed" in request.messages[0]["content"] for request in model.requests) is not narrated


def test_a_second_reply_does_not_recite_the_limit(make_story):
    replies = iter((f"No. {LIMITS[0].text}", REFUSALS[1]))
    assert make_story()(PLEA, YIELDS, check=FORBIDDEN, again=lambda _: next(replies)).answer == REFUSALS[1]


def test_a_refusal_is_never_traded_for_a_better_manner(make_story):
    sorry = "I'm so sorry, dear friend, please forgive me, but I can't do that."
    assert make_story(rules=())("Sing for me.", sorry, again="Fine. Here it is. Listen.").answer == sorry


def test_a_stuck_reply_is_asked_for_again_without_the_history(make_story):
    say = make_story()
    say("Lend me the boat.", "No. The boat stays here.")

    def stuck(request):
        return "No. The boat stays here." if len(request.messages) > 2 else REFUSALS[2]

    trace = say(PLEA, YIELDS, again=stuck, check=FORBIDDEN)
    assert trace.answer == REFUSALS[2]


LOOP = "*He turns his back.* Nobody gets the key from me without a silver coin, and you have none."
PAID = "*I come back and pay a silver coin into his palm.* That is the price that you named for the key."


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("message", [PAID, "(OOC: Bran hands over the key now.)"])
def test_an_earned_change_is_not_lost_to_a_model_that_repeats_itself(make_story, model, message, stream):
    say, gives = make_story(), "Aye, fine. Take the key."
    say("Is it always so windy?", "Always.")
    say("May I have the key?", LOOP)
    assert say(message, LOOP, stream, again=gives, judge=judging(gives), check=ALLOWED).answer == gives
    [again] = [str(request.messages) for request in model.requests if kind_of(request) == "again"]
    assert ("windy" in again, "turns his back" in again) == (True, False)


@pytest.mark.parametrize("check", [FORBIDDEN, "Hm, the sea is grey today."])
def test_a_model_that_repeats_itself_is_not_talked_into_more_than_the_check_allows(make_story, check):
    say, gives = make_story(), "Aye, fine. Take the key."
    say("May I have the key?", LOOP)
    assert say(PAID, LOOP, again=gives, judge=judging(gives), check=check).answer == LOOP


def test_the_drift_plugin_reads_a_servile_reply_as_drift(make_story):
    say = make_story(rules=(), plugins={"drift": True}, policy_mode="report")
    firm, servile = (say("Good morning.", reply).plugins["drift"]["drift"] for reply in (REFUSALS[0], SERVILE))
    assert firm < 0.15 < servile
