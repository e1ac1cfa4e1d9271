"""Compares files on disk with those that a collection holds."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rag_engine.errors import FileError
from rag_engine.memory.documents.formats import SUFFIXES
from rag_engine.size_limits import MAX_DOCUMENT_BYTES
from rag_engine.storage.corpus import digest
from rag_engine.storage.corpus_files import CorpusFile

_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


@dataclass(frozen=True)
class LocalFile:
    path: Path
    name: str
    """Its path within the folder that was named."""
    named: bool = False
    size: int = 0
    held: CorpusFile | None = None
    moved_from: str | None = None


@dataclass
class FolderChanges:
    send: list[LocalFile] = field(default_factory=list)
    unchanged: list[CorpusFile] = field(default_factory=list)
    skipped: list[tuple[LocalFile, str]] = field(default_factory=list)
    gone: list[CorpusFile] = field(default_factory=list)


def as_sent(path: Path | str) -> str:
    """Bytes of a name that are not UTF-8 are spelled out, so that two such names stay apart."""
    return os.fsencode(path).decode(errors="backslashreplace")


def compare(paths: Sequence[Path], held: Sequence[CorpusFile]) -> FolderChanges:
    """Only a file that was under one of these folders, and is no longer on the disk, counts as gone."""
    changes, by_id = FolderChanges(), {file.id: file for file in held}
    every, folders = _find(paths, changes)
    # A file counts once, however many links lead to it.
    preferred = sorted(every, key=lambda file: (not file.path.is_symlink(), file.named))
    targets = {os.path.realpath(file.path): file for file in preferred}
    found = sorted(targets.values(), key=lambda file: file.path)
    roots = [path.resolve() for path in paths if path.is_dir()]
    present = {digest(as_sent(file.path)) for file in found}
    twins = {digest(as_sent(file.path)) for file in every}
    twins |= {key for key in map(digest, map(as_sent, targets)) if key in by_id and not by_id[key].path}
    others = (file for file in held if file.id not in present)
    changes.gone = [file for file in others if file.id in twins or _is_gone(file, roots, folders)]
    movable = {file.sha256: file.id for file in changes.gone}
    for file in found:
        before = by_id.get(digest(as_sent(file.path)))
        try:
            size, sha256 = _measure(file)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else None
            changes.skipped.append((LocalFile(file.path, file.name, file.named, held=before), cause or str(error)))
            continue
        if before and before.sha256 == sha256:
            changes.unchanged.append(before)
        else:
            changes.send.append(LocalFile(file.path, file.name, file.named, size, before, movable.get(sha256)))
    if not (found or changes.gone or changes.skipped):
        raise FileError(paths[0], None, f"no file here ends in {', '.join(SUFFIXES)}")
    return changes


def _find(paths: Sequence[Path], changes: FolderChanges) -> tuple[list[LocalFile], list[Path]]:
    """The files, and the folders that were looked through."""
    found: list[LocalFile] = []
    folders: list[Path] = []
    for path in paths:
        if not path.is_dir():
            found.append(LocalFile(path.resolve(), path.name, named=True))
            continue
        for folder, names in _walk(root := path.resolve(), changes):
            folders.append(folder)
            found += [LocalFile(folder / name, str((folder / name).relative_to(root))) for name in names]
    return found, folders


def _walk(root: Path, changes: FolderChanges) -> Iterator[tuple[Path, list[str]]]:
    def skip(path: Path, cause: str) -> None:
        changes.skipped.append((LocalFile(path, str(path.relative_to(root))), cause))

    for parent, folders, names in os.walk(root, onerror=lambda error: skip(Path(error.filename), str(error.strerror))):
        folders[:] = filter(_is_visible, folders)
        for link in (Path(parent, name) for name in folders if Path(parent, name).is_symlink()):
            skip(link, "a link to a folder; name it to ingest it")
        yield Path(parent), [*filter(_is_visible, names)]


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "~$")) and name.lower() not in _LITTER


def _measure(file: LocalFile) -> tuple[int, str]:
    size = file.path.stat().st_size
    if not file.named and file.path.suffix.lower() not in SUFFIXES:
        raise ValueError("not a format that is read")
    if not file.path.is_file():
        raise ValueError("not a regular file")
    if size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"too large: over {MAX_DOCUMENT_BYTES // 2**20} MB")
    with file.path.open("rb") as opened:
        return size, hashlib.file_digest(opened, "sha256").hexdigest()


def _is_gone(file: CorpusFile, roots: Sequence[Path], folders: Sequence[Path]) -> bool:
    """A file with no path noted is known by its id, which is the digest of the path that it had."""
    guesses = [Path(file.path)] if file.path else (folder / file.name for folder in folders)
    path = next((guess for guess in guesses if digest(as_sent(guess)) == file.id), None)
    if path is None or not any(map(path.is_relative_to, roots)):
        return False
    try:
        return not path.is_file()
    except OSError:  # It may be there, in a folder that cannot be read just now.
        return False
