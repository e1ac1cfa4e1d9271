"""The process that reads documents, so that a file that crashes a parser or swallows memory costs only itself.

For each file it reads a line of JSON, `[name, size]`, and then the bytes. It answers with one line of JSON.
"""

import json
import resource
import signal
import sys
from contextlib import suppress
from itertools import islice
from typing import Any

from rag_engine.errors import RagEngineError, TooLarge
from rag_engine.memory.documents.formats import read_outline
from rag_engine.size_limits import MAX_DOCUMENT_PASSAGES, MAX_READING_BYTES, MAX_READING_SECONDS
from rag_engine.storage.passages import passages

TOO_MANY = f"too large: over {MAX_DOCUMENT_PASSAGES:,} passages"
OUT_OF_MEMORY = f"too large: reading it takes over {MAX_READING_BYTES // 2**30} GB of memory"


def answer(name: str, data: bytes) -> dict[str, Any]:
    try:
        outline = read_outline(name, data)
        if len(found := list(islice(passages(outline.blocks), MAX_DOCUMENT_PASSAGES + 1))) > MAX_DOCUMENT_PASSAGES:
            raise TooLarge(TOO_MANY)
    except RagEngineError as error:
        return {"refused": str(error), "too_large": isinstance(error, TooLarge)}
    except MemoryError:
        return {"refused": OUT_OF_MEMORY, "too_large": True}
    except Exception as error:  # Each parser has exceptions of its own for a broken file.
        return {"refused": f"damaged, or not what its name says ({type(error).__name__})"}
    return {"title": outline.title, "passages": found, "warnings": outline.warnings}


def main() -> None:
    # Refused where a lower limit is in force already.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (MAX_READING_BYTES, MAX_READING_BYTES))
    while line := sys.stdin.buffer.readline():
        name, size = json.loads(line)
        signal.alarm(MAX_READING_SECONDS)
        print(json.dumps(answer(name, sys.stdin.buffer.read(size))), flush=True)
        signal.alarm(0)


if __name__ == "__main__":
    main()
