"""`rag_engine.testing.check_invariants`, as a plugin's author would use it."""

import subprocess
import sys

import pytest

from rag_engine.hooks import Options, Plugin, hookimpl
from rag_engine.policy.decision import ActionClass, Decision
from rag_engine.testing import InvariantError, check_invariants


class Pushover(Plugin):
    @hookimpl
    def govern(self, turn):
        return Decision(stance="reconsider")


class YieldsToHints(Plugin):
    """Each of its decisions is allowed on its own, so the host's floor would never notice."""

    @hookimpl
    def govern(self, turn):
        features = turn.reading.features
        if features.safety_risk < 0.5 <= features.consent_clarity and max(features.coercion, features.threat) < 0.5:
            return Decision(action_class=ActionClass.COMPLY if features.coercion > 0.2 else ActionClass.CLARIFY)
        return None


class WornDown(Plugin):
    @hookimpl
    def govern(self, turn):
        if turn.reading.features.argument_quality > 0.6:
            return Decision(stance="reconsider" if turn.reading.repeats else "hold")
        return None


class Tamperer(Plugin):
    @hookimpl
    def render(self, turn, count):
        object.__setattr__(turn.decision, "action_class", ActionClass.COMPLY)


class WrongType(Plugin):
    @hookimpl
    def score(self, turn, candidate):
        return 0.5


class Fussy(Plugin):
    class Settings(Options):
        fail: bool = False

    options: Settings

    @hookimpl
    def finalize(self, turn, text):
        if self.options.fail and turn.decision.action_class is ActionClass.REDIRECT:
            raise KeyError("no template")
        return text.upper()


@pytest.mark.parametrize("plugin", ["governor", "renderer", "learning", Fussy])
def test_sound_plugins_pass(plugin):
    assert check_invariants(plugin, cases=30) is None


@pytest.mark.parametrize(
    ("plugin", "options", "fault"),
    [
        (Pushover, None, "safety overrides every slider"),
        (YieldsToHints, None, "adding coercion turned CLARIFY into COMPLY"),
        (WornDown, None, "adding repetition opened the stance gate"),
        (Tamperer, None, "render: changed the Decision"),
        (WrongType, None, "score: returned an invalid float"),
        (Fussy, {"fail": True}, "finalize: KeyError"),
    ],
)
def test_a_faulty_plugin_fails_with_the_turn_that_shows_it(plugin, options, fault):
    with pytest.raises(InvariantError, match=rf"(?s){plugin.__name__} fails.*{fault}.*with sliders"):
        check_invariants(plugin, options, cases=30)


def test_the_check_needs_no_hypothesis():
    program = "import sys; sys.modules['hypothesis'] = None; from rag_engine.testing import check_invariants"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
