import os
import subprocess
import sys
from collections import Counter

import pytest

from rag_engine.errors import FileError
from rag_engine.loading.experiments import load_experiment
from tests.support.chat import ask

EXPERIMENT = """\
name = "trial"

[[arms]]
name = "control"
weight = 3
mode = "report"

[[arms]]
name = "short"
mode = "enforce"
[arms.plugins]
brevity = { max_words = 5 }
"""


@pytest.fixture
def path(tmp_path):
    file = tmp_path / "trial.toml"
    file.write_bytes(EXPERIMENT.replace("\n", "\r\n").encode("utf-8-sig"))
    return file


def test_assignment_follows_the_weights_and_is_the_same_in_another_process(path):
    experiment = load_experiment(path)
    arms = [experiment.assign(f"user{n}", "default").name for n in range(2000)]
    assert Counter(arms)["control"] == pytest.approx(1500, abs=75)
    code = (
        "import pathlib, sys; from rag_engine.loading.experiments import load_experiment as load;"
        "e = load(pathlib.Path(sys.argv[1])); print(*(e.assign(f'user{n}', 'default').name for n in range(2000)))"
    )
    other = subprocess.run(
        [sys.executable, "-c", code, path], capture_output=True, text=True, env={**os.environ, "PYTHONHASHSEED": "7"}
    )
    assert other.stdout.split() == arms


def test_each_user_keeps_an_arm_with_its_own_mode_and_plugins(make_client, path):
    client = make_client(policy_experiment=path)
    seen = set()
    for user in map(str, range(12)):
        first, second = (ask(client, "Hi", user_id=user, thread_id=thread)["policy_debug"] for thread in "ab")
        assert first["arm"] == second["arm"]
        seen.add((first["arm"], first["mode"], "brevity" in first["critic"]["candidates"][0]["components"]))
    assert seen == {("control", "report", False), ("short", "enforce", True)}


def test_setting_the_mode_to_off_stops_an_experiment(make_client, path):
    debug = ask(make_client(policy_experiment=path, policy_mode="off"), "Hi")["policy_debug"]
    assert (debug["arm"], debug["mode"]) == (None, "off")


@pytest.mark.parametrize(
    ("right", "wrong", "where"),
    [
        ("weight = 3", "weight = -3", "trial.toml:5: arms.0.weight"),
        ("weight = 3", "wieght = 3", "trial.toml:5: arms.0.wieght"),
        ("weight = 3", "weight = ", "trial.toml:5: not valid TOML"),
        ('"enforce"', '"on"', "trial.toml:10: arms.1.mode"),
        ('"short"', '"control"', "two arms are named control"),
        ("brevity =", "brevty =", "trial.toml:12: arm short: no plugin named brevty"),
        ("max_words = 5", "max_words = 0", "trial.toml:12: arm short: plugin brevity has a bad option: max_words"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(make_engine, path, right, wrong, where):
    path.write_text(EXPERIMENT.replace(right, wrong))
    with pytest.raises(FileError, match=where):
        make_engine(policy_experiment=path)
