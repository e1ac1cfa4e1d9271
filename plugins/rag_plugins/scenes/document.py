"""Reads YAML into plain values, and remembers the line of each.

It works on the parser's events, so that size, depth and aliases are bounded before anything is built. Every scalar
stays text: a mood called `no` is not False.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import yaml

from rag_engine.errors import BadInput, FileError

MAX_CHARS = 100_000
MAX_DEPTH = 12
MAX_EXPANDED = 2 * MAX_CHARS
"""Values plus their characters, with each alias counted as what it stands for."""
MAX_PROBLEMS_SHOWN = 20

_NULLS = {"", "~", "null", "Null", "NULL"}
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")

Path = tuple[str | int, ...]
Problem = tuple[int, str]
"""A line and a cause."""


class SceneError(BadInput):
    """All that is wrong with a scene, one `file:line: cause` to a line."""

    def __init__(self, file: str, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        lines = [str(FileError(file, line, cause)) for line, cause in self.problems[:MAX_PROBLEMS_SHOWN]]
        if more := len(self.problems) - len(lines):
            lines.append(f"and {more} more")
        super().__init__("\n".join(lines))


def fold(name: str) -> str:
    """`Back Room`, `back_room` and `back-room` are one name."""
    return re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFKC", name).strip().casefold())


@dataclass(frozen=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    line: int
    size: int = 1
    depth: int = 0

    def plain(self) -> object:
        """An empty value is a missing one, except that its key remains for those who list names as keys."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value if node.value is not None]
        return self.value

    def line_of(self, path: Path) -> int:
        """The line of the value at `path`, or of the nearest one above it."""
        if path and isinstance(self.value, dict) and path[0] in self.value:
            return self.value[str(path[0])].line_of(path[1:])
        if path and isinstance(self.value, list) and isinstance(path[0], int):
            entries = [node for node in self.value if node.value is not None]
            return entries[path[0]].line_of(path[1:]) if path[0] < len(entries) else self.line
        return self.line


def read_document(source: str, file: str) -> Node:
    if len(source) > MAX_CHARS:
        raise SceneError(file, [(1, f"a scene may have {MAX_CHARS:,} characters at most")])
    # Text pasted from a page has no-break spaces, which YAML would not take for indentation.
    return _Builder(source.replace("\N{NO-BREAK SPACE}", " "), file).document()


class _Builder:
    def __init__(self, source: str, file: str) -> None:
        self._file = file
        self._events = self._parse(source)
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        documents = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and (node := self._node(event, 0)).value is not None:
                documents.append(node)
            if len(documents) > 1:
                raise self._error(documents[1].line, "a second YAML document starts here; a file holds one scene")
        if not documents:
            raise self._error(1, "the scene is empty")
        return documents[0]

    def _error(self, line: int, cause: str) -> SceneError:
        return SceneError(self._file, [(line, cause)])

    def _parse(self, source: str) -> Iterator[yaml.Event]:
        line = 1
        try:
            for event in yaml.parse(source, yaml.SafeLoader):
                line = _line(event)
                yield event
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else line
            cause = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
            if error.context_mark and error.context_mark.line + 1 != line:
                cause = f"{cause} ({error.context} from line {error.context_mark.line + 1})"
            raise self._error(line, f"not valid YAML: {cause}") from None
        except yaml.reader.ReaderError as error:
            raise self._error(source.count("\n", 0, error.position) + 1, "holds a control character") from None
        except (ValueError, OverflowError):  # PyYAML gives chr() and int() whatever digits it finds.
            raise self._error(line, "not valid YAML: a number in an escape or a directive is out of range") from None

    def _node(self, event: yaml.Event, depth: int) -> Node:
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(line, f"the alias *{event.anchor} has no finished anchor before it")
            return self._bounded(self._anchors[event.anchor], depth, line)
        if getattr(event, "tag", None):
            raise self._error(line, "YAML tags are not read; put text that starts with ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            if _UNPRINTABLE.search(event.value):
                raise self._error(line, "holds a control character")
            empty = event.style is None and event.value in _NULLS
            node = Node(None if empty else event.value, line, 1 + len(event.value))
        else:
            node = self._collection(event, depth)
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = node
        return node

    def _bounded(self, node: Node, depth: int, line: int) -> Node:
        if depth + node.depth > MAX_DEPTH:
            raise self._error(line, f"nested more than {MAX_DEPTH} deep")
        if node.size > MAX_EXPANDED:
            raise self._error(line, f"aliases make the scene larger than {MAX_EXPANDED:,} characters")
        return node

    def _collection(self, start: yaml.Event, depth: int) -> Node:
        node = self._bounded(Node(None, _line(start), depth=1), depth, _line(start))
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(child := self._node(event, depth + 1))
            grown = Node(None, node.line, node.size + child.size, max(node.depth, child.depth + 1))
            node = self._bounded(grown, depth, _line(event))
        value = self._mapping(children) if isinstance(start, yaml.MappingStartEvent) else children
        return Node(value, node.line, node.size, node.depth)

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._error(key.line, "a key must be a name")
            if key.value == "<<":
                for source in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(source.value, dict):
                        raise self._error(key.line, "<< takes a mapping, or a list of them")
                    merged = source.value | merged
            elif (name := fold(key.value)) in own:
                raise self._error(key.line, f"{name!r} is given twice; the first is on line {own[name].line}")
            else:
                # An entry is where its key is, which for a nested mapping is the line above its value.
                own[name] = Node(node.value, key.line, node.size, node.depth)
        return merged | own


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1
