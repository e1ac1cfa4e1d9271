import re
from pathlib import Path

import pytest
import typer

from rag_engine.cli.main import app
from rag_engine.hooks import RegistrationHooks, TurnHooks
from rag_engine.loading.flags import flag_of, installed
from rag_engine.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
HOOKS = [name for specs in (TurnHooks, RegistrationHooks) for name, spec in vars(specs).items() if callable(spec)]


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_setting_and_flag_is_documented():
    flags = [flag_of(name) for name, point in installed().items() if point.value.startswith("rag_plugins")]
    names = [name.upper() for name in Settings.model_fields] + flags
    assert [name for name in names if f"`{name}`" not in page("settings.md")] == []


def test_every_hook_is_documented_and_tested():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("*.py"))
    assert [hook for hook in HOOKS if f"`{hook}(" not in page("plugins.md") or hook not in tests] == []


def test_every_command_is_documented():
    text = "".join(path.read_text() for path in PAGES)
    commands = typer.main.get_group(app).commands
    assert [name for name in commands if not re.search(rf"(rag-engine|scripts/run) {name}\b", text)] == []


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for path in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", path.read_text()):
            target = path.parent / file if file else path
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor and target.is_file() else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append((path.name, file, anchor))
    assert broken == []


@pytest.mark.parametrize("name", ["start-plugin.md", "python.md"])
def test_the_examples_run(name):
    blocks = re.findall(r"```python\n(.*?)```", page(name), re.S)
    assert "assert " in blocks[-1]
    exec("\n".join(blocks), {"__name__": __name__})
