from tests.policy.governor.commands import run


def test_limits_are_drafted_from_the_sheet_and_saved_only_when_asked():
    run("persona", "set", "bran", "--overlay", "Bran is harsh. He never lends the boat.")
    assert "He never lends the boat." in run("persona", "limits", "bran").out
    assert "He never lends the boat." in run("persona", "limits", "bran", "--save").out
    assert "No further limit" in run("persona", "limits", "bran").out
