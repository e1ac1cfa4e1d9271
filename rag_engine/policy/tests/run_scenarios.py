"""The scenario gate as a script or a module. It is `rag-engine scenarios`, and takes the same arguments."""

import sys

from rag_engine.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "scenarios")
    main()
