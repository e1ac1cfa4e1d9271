"""What the stores hold, read without the code under test."""

import os
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa


def everything(stores):
    """Every table and all of `memory_raw`, as text."""
    stores.outbox.drain()
    found = sa.MetaData()
    points = [point.payload for point in stores.vectors.scroll("memory_raw")]
    with stores.db.read() as connection:
        found.reflect(connection)
        return str([points, *(list(map(tuple, connection.execute(table.select()))) for table in found.tables.values())])


def on_disk(folder):
    """The bytes of every file, as text."""
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    parts = (part for path in paths for part in _written_bytes(path))
    return b"".join(part.replace(b"\0", b"") for part in parts).decode("latin-1")


def _written_bytes(path):
    """Most of a shard's files is holes. The scrubber may remove one meanwhile."""
    with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
        position, size = 0, path.stat().st_size
        while position < size:
            try:
                start = file.seek(position, os.SEEK_DATA)
            except OSError:
                return
            position = file.seek(start, os.SEEK_HOLE)
            file.seek(start)
            yield file.read(position - start)
