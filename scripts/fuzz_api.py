"""Runs schemathesis against every route, on temporary stores and a scripted model. It fails on any 5xx.

Needs the `fuzz` extra. Arguments go to `schemathesis run`, such as `--seed 7 --max-examples 200`.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rag_engine.api.logs import configure_logs
from rag_engine.api.server import serving
from rag_engine.app import create_app
from rag_engine.runtime.engine import Engine
from rag_engine.settings import Settings
from rag_engine.testing import ScriptedModel

COMPANIONS = dict.fromkeys(("drift", "resonance", "constitution", "scenes"), True)


def main() -> int:
    with TemporaryDirectory() as folder:
        # Not read from the environment, which might name stores that matter.
        settings = Settings.model_construct(rag_data_dir=Path(folder), policy_mode="enforce", rag_log_level="error")
        configure_logs(settings)
        with (
            Engine(settings, model=ScriptedModel(), plugins=COMPANIONS) as engine,
            serving(create_app(engine=engine)) as url,
        ):
            program = str(Path(sys.executable).with_name("schemathesis"))
            options = ["--checks", "not_a_server_error", "--phases", "coverage,fuzzing", "--max-examples", "25"]
            return subprocess.call([program, "run", f"{url}/openapi.json", *options, *sys.argv[1:]], cwd=folder)


if __name__ == "__main__":
    sys.exit(main())
