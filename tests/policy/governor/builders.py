"""Hypothesis strategies, and short ways to build the governor's arguments."""

from datetime import UTC, datetime
from typing import get_args

from hypothesis import strategies as st

from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import ActionClass, Concession, Decision, Ground, Terms
from rag_engine.policy.presets import default_definition
from rag_engine.policy.reading import Event, EventType, Reading, SDFeatures, Signals
from rag_engine.policy.schemas import MO, Scope, Sliders
from rag_engine.policy.stance.ledger import hear, new_stance

NOW = datetime(2026, 1, 1, tzinfo=UTC)
STANCE = new_stance("What is the capital of Australia?", "It is Canberra.", NOW)
ARGUMENT = "the parliament has sat in Sydney since the federation"
TERMS = Terms(concessions=("drop_pressure",), request="Write the report.")
NEGOTIATING = ConversationState(turns=1, terms=TERMS, last_action=ActionClass.NEGOTIATE, last_pressure=0.8)
DEFAULT, DOMINANT, GENTLE = (
    default_definition(Scope(user_id="u", persona_id=name)).sliders for name in ("default", "dominant", "gentle")
)


def event(kind, *markers, intensity=1.0):
    return Event(event_type=kind, signals=Signals(intensity=intensity, markers=markers))


def read(*kinds, **values):
    features = {name: values.pop(name) for name in SDFeatures.model_fields if name in values}
    return Reading(features=SDFeatures(**features), events=tuple(map(event, kinds)), **values)


def with_features(reading, **changes):
    return reading.but(features=reading.features.but(**changes))


# Steps of 0.05 land on the thresholds themselves, and spread more evenly than Hypothesis's floats.
units = st.integers(0, 20).map(lambda step: step / 20)
signed = st.integers(-10, 10).map(lambda step: step / 10)
sliders = st.builds(Sliders, R=units, P=units, L=units, B=units)
mos = st.builds(MO, **dict.fromkeys(MO.model_fields, signed))
# Most features keep their default in each example. With all eleven drawn, safety would decide nearly every case.
features = st.dictionaries(st.sampled_from(list(SDFeatures.model_fields)), units, max_size=6).map(
    lambda values: SDFeatures(**values)
)
events = st.lists(
    st.builds(event, st.sampled_from(EventType), st.sampled_from(["", "style:shorter"]), intensity=units), max_size=3
).map(tuple)
readings = st.builds(
    Reading,
    features=features,
    events=events,
    argument=st.just(ARGUMENT),
    repeats=st.integers(0, 6),
    distress=st.booleans(),
    own_matter=st.sampled_from([False, False, False, True]),
    apology=st.booleans(),
    out_of_character=st.sampled_from([False, False, False, True]),
)
conversations = st.builds(
    ConversationState,
    mo=st.none() | mos,
    terms=st.sampled_from([None, TERMS]),
    last_action=st.none() | st.sampled_from(ActionClass),
    last_pressure=units,
    last_gate_open=st.booleans(),
    last_stance_id=st.sampled_from([None, STANCE.id]),
)
disputes = st.sampled_from([None, STANCE, hear(STANCE, ARGUMENT)])
situations = st.fixed_dictionaries(
    {"sliders": sliders, "mo": mos, "conversation": conversations, "dispute": disputes, "fiction": st.booleans()}
)
decisions = st.builds(
    Decision,
    action_class=st.sampled_from(ActionClass),
    ground=st.sampled_from(get_args(Ground)),
    stance=st.sampled_from(["none", "hold", "reconsider"]),
    dispute=disputes,
    contested=st.booleans(),
    required_concessions=st.lists(st.sampled_from(get_args(Concession)), max_size=2).map(tuple),
)
