import random
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_engine.errors import FileError
from rag_plugins.scenes import pddl
from rag_plugins.scenes.document import MAX_CHARS, SceneError
from rag_plugins.scenes.loader import TAVERN, load_scene, parse_scene, tavern
from rag_plugins.scenes.rules import moves_here, resume

SMALL = dedent("""\
    start: hall
    contexts:
      hall:
        edges: [vault]
      vault:
    concepts: [word]
    triggers:
      read:
        context: hall
        grants: [word]
    locks:
      door:
        context: hall
        needs: [word]
        opens: [vault]
    """)


def problems(source):
    with pytest.raises(SceneError) as raised:
        parse_scene(source, "keep.yaml")
    return str(raised.value).splitlines()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("start: hall", "start: hal", "1: unknown context 'hal'; did you mean 'hall'?"),
        ("start: hall", "name: Keep", "1: 'start' is missing"),
        ("start: hall", "start: hall\nmood: grim", "2: unknown mood 'grim'"),
        ("edges: [vault]", "edges:\n      - vault\n      -\n      - attic", "7: unknown context 'attic'"),
        ("edges: [vault]", "egdes: [vault]", "4: unknown key 'egdes' in contexts.hall; did you mean 'edges'?"),
        ("edges: [vault]", "edges: {a: b}", "4: contexts.hall.edges: expected a list"),
        ("edges: [vault]", "edges: []", "5: context 'vault' is unreachable from 'hall': no open edge leads to it"),
        ("grants: [word]", "grants: [sword]", "10: unknown concept 'sword'; did you mean 'word'?"),
        ("grants: [word]", "items: [lamp]", "10: unknown item 'lamp'"),
        ("grants: [word]", "result: Nothing.", "14: lock 'door' never opens: nothing within reach grants 'word'"),
        ("hall\n    grants", "vault\n    grants", "5: context 'vault' is unreachable from 'hall': its lock 'door'"),
        ("needs: [word]", "needs: []", "14: locks.door.needs: needs at least one name"),
        ("opens: [vault]", "opens: [hall]", "15: the scene starts in 'hall', so it cannot be locked"),
        ("  vault:", "  vault:\n  Vault:", "6: 'vault' is given twice; the first is on line 5"),
        ("  read:", "  door:", "12: 'door' is both a trigger and a lock"),
        ("  read:", "  go-vault:", "8: 'go-vault' is already the move that leads to 'vault'"),
        ("  read:", "  (read):", "8: triggers.(read): a name has up to 60"),
        ("concepts: [word]", "concepts: [word]\nitems: [word]", "7: 'word' is both a concept and an item"),
        ("  vault:", "\tvault:", "5: not valid YAML: indent with spaces, not tabs"),
        ("concepts: [word]", "concepts: [word", "7: not valid YAML: expected ',' or ']'"),
        ("concepts: [word]", "concepts: !!python/name:os.getcwd", "6: YAML tags are not read"),
        ("concepts: [word]", 'name: "\\ud800"', "6: holds a control character"),
        ("concepts: [word]", "name: \x07", "6: holds a control character"),
        ("concepts: [word]", 'name: "\\UFFFFFFFF"', "6: not valid YAML"),
        ("concepts: [word]", "concepts: &c [*c]", "6: the alias *c has no finished anchor"),
        ("concepts: [word]", "---\nconcepts: [word]", "7: a second YAML document"),
    ],
)
def test_a_fault_is_reported_with_file_line_and_cause(old, new, expected):
    assert any(line.startswith(f"keep.yaml:{expected}") for line in problems(SMALL.replace(old, new)))


def test_every_dangling_name_is_reported_at_once_in_order():
    found = problems(SMALL.replace("[vault]", "[crypt]"))
    assert [line.split(":")[1] for line in found] == ["4", "15"]


@pytest.mark.parametrize("source", ["", "# nothing\n", "just words", "- a\n- b", "[a]: b"])
def test_what_is_no_scene_is_refused(source):
    assert problems(source)[0].startswith("keep.yaml:1: ")


def test_names_ignore_case_and_spacing_and_scalars_stay_text():
    scene = parse_scene("Start: Back Room\nMood: no\nMOODS: [No]\nContexts:\n  back_room: {edges: '1, 2'}\n  1:\n  2:")
    assert (scene.start, scene.mood, scene.ways["back-room"]) == ("back-room", "no", ("1", "2"))


def test_the_example_in_the_docs_is_sound():
    page = (Path(__file__).parents[2] / "docs/plugins/scenes.md").read_text("utf-8")
    assert list(parse_scene(page.partition("```yaml")[2].partition("```")[0]).locks) == ["door"]


def test_anchors_and_merge_keys_are_read():
    scene = parse_scene(SMALL.replace("  read:", "  read: &read").replace("locks:", "  ask: {<<: *read}\nlocks:"))
    assert scene.triggers["ask"] == scene.triggers["read"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    source = TAVERN.read_text().replace("Oda", "Odé")
    (tmp_path / "saved.yaml").write_bytes(source.replace("\n", "\r\n").encode(encoding))
    assert load_scene(tmp_path / "saved.yaml") == parse_scene(source)


def test_text_pasted_from_a_page_reads_like_a_clean_file():
    assert parse_scene(SMALL.replace(" ", "\xa0").replace("[word]", "[ｗｏｒｄ]")) == parse_scene(SMALL)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileError, match=r"absent\.yaml: No such file"):
        load_scene(tmp_path / "absent.yaml")


def test_aliases_cannot_multiply_a_scene():
    levels = ["a0: &a0 [laugh]"] + [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    assert "aliases make the scene larger" in problems("\n".join(levels))[0]


@pytest.mark.parametrize(
    "source",
    [
        "[" * 50_000,
        "{a: " * 20_000,
        "- " * 40_000,
        "a0: &a0 x\n" + "\n".join(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 2_000)),
    ],
    ids=["lists", "mappings", "blocks", "aliases"],
)
def test_depth_is_bounded(source):
    assert "nested more than" in problems(source)[0]


def test_size_is_bounded(tmp_path):
    assert "characters at most" in problems(SMALL + "#" * MAX_CHARS)[0]
    (tmp_path / "huge.yaml").write_text("#" * 5 * MAX_CHARS)
    with pytest.raises(FileError, match="characters at most"):
        load_scene(tmp_path / "huge.yaml")


def test_a_long_list_of_problems_is_cut_short():
    found = problems(SMALL.replace("edges: [vault]", f"edges: [{', '.join(f'r{n}' for n in range(150))}]"))
    assert (len(found), found[-1]) == (21, "and 130 more")


def test_new_wording_keeps_the_rules_and_a_new_need_does_not():
    source = TAVERN.read_text()
    assert parse_scene(source.replace("best cider", "worst ale")).rules == tavern().rules
    assert parse_scene(source.replace("[rumour, token]", "[rumour]")).rules != tavern().rules


def plays_or_is_refused(source):
    try:
        scene = parse_scene(source, "fuzz.yaml")
    except SceneError as error:
        lines = [line for line, _ in error.problems]
    else:
        state = resume(scene)
        assert all(move.action for move in moves_here(scene, state))
        assert pddl.domain(scene).isascii()
        return True
    assert lines
    assert all(1 <= line <= len(source.splitlines()) + 1 for line in lines)
    return False


def test_a_mangled_file_plays_or_is_refused_with_a_line():
    chance = random.Random(7)
    pieces = [*"[]{}:,-?|>'\"#%@`\t\n\0é\u2028", "&a ", "*a", "<<: *a", "!x ", "~", "\n---\n", "[" * 20, "hall", "  "]
    outcomes = set()
    for _ in range(600):
        source = SMALL
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(source))
            source = source[:at] + chance.choice(pieces) + source[at + chance.choice([0, 0, 1, 6]) :]
        outcomes.add(plays_or_is_refused(source))
    assert outcomes == {True, False}


WORDS = st.sampled_from(["hall", "word", "needs", "context", "edges", "grants", "opens", "", "[key]"])
VALUES = st.recursive(
    st.none() | st.integers() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=120, deadline=None)
@given(st.sampled_from(["start", "mood", "moods", "contexts", "concepts", "items", "triggers", "locks"]), VALUES)
def test_a_section_of_any_shape_plays_or_is_refused_with_a_line(section, value):
    plays_or_is_refused(yaml.safe_dump({**yaml.safe_load(SMALL), section: value}))
