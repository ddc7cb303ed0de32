"""A set's files, and the steps that the readers of several formats share."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from lxml import etree

from gluon_models.data.dataset import Problem
from gluon_models.data.formats.annotation import MALFORMED, MAX_LABEL_MB, Annotation, cause_of
from gluon_models.data.pairing import ImageFinder
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import holds, read_bytes, read_small_file, read_text


@dataclass
class Source:
    root: Path
    files: list[Path]
    problems: list[Problem] = field(default_factory=list)
    _last_read: tuple[Path, bytes | None] | None = field(default=None, init=False, repr=False)

    @cached_property
    def finder(self) -> ImageFinder:
        return ImageFinder(self.files)

    @cached_property
    def descriptions(self) -> dict[Path, dict[str, Any]]:
        """The data YAMLs, which name the classes and may name the splits."""
        files = [
            file
            for file in self.files
            if file.suffix.lower() in (".yaml", ".yml") and holds(file, rb"names|n\0a\0m\0e\0s")
        ]
        contents = {file: _read_yaml(file) for file in files}
        return {file: content for file, content in contents.items() if "names" in content}

    def matches_pattern(self, file: Path, pattern: bytes) -> bool:
        """Return `holds(file, pattern)`. Consecutive calls for one small file read it once."""
        if self._last_read is None or self._last_read[0] is not file:
            self._last_read = file, read_small_file(file)
        content = self._last_read[1]
        return holds(file, pattern) if content is None else re.search(pattern, content) is not None

    def is_named_after_image(self, file: Path) -> bool:
        return bool(self.finder.called(file.stem))


Parser = Callable[[Path, Source], Iterable[Annotation]]
Reader = Callable[[list[Path], Source], Iterable[Annotation]]


def each_file(parse: Parser) -> Reader:
    """Return a reader of many files. A broken one is a problem, and still counts as the label of its image."""

    def read(files: list[Path], source: Source) -> Iterator[Annotation]:
        for file in files:
            try:
                yield from list(parse(file, source))
            except MALFORMED as error:
                cause = cause_of(error).removeprefix(f"{file}: ")
                if source.is_named_after_image(file):
                    yield Annotation(file, fault=cause)
                else:
                    source.problems.append(Problem(str(file), f"{cause} Left out."))

    return read


def read_json(path: Path, limit_mb: int, kind: str) -> Any:
    text = read_text(path, limit_mb)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"broken {kind} JSON ({error}).") from error


def read_xml(path: Path, limit_mb: int) -> etree._Element:
    content = read_bytes(path, limit_mb).removeprefix(codecs.BOM_UTF8).lstrip()
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        advice = "Save it as UTF-8, or declare its encoding" if "ncod" in error.msg else "Save it again"
        raise UserError(f"broken XML ({error.msg}). {advice}.") from error
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raise UserError("declares XML entities, which label files may not.")
    return root


def read_lines(path: Path, limit_mb: int = MAX_LABEL_MB) -> list[tuple[int, str]]:
    """Return the lines that aren't blank or comments, trimmed, each with its number."""
    lines = enumerate(map(str.strip, read_text(path, limit_mb).splitlines()), 1)
    return [(number, line) for number, line in lines if line[:2].rstrip() not in ("", "#")]


def _read_yaml(path: Path) -> dict[str, Any]:
    try:  # BaseLoader keeps classes such as 01 and `no` as typed.
        content = yaml.load(read_text(path, MAX_LABEL_MB), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: broken YAML ({' '.join(str(error).split())}).") from error
    return content if isinstance(content, dict) else {}
