"""The names of numbered classes, from a data YAML or a list such as `classes.txt`."""

from functools import lru_cache
from pathlib import Path

from gluon_models.data.dataset import Problem
from gluon_models.data.formats.annotation import number
from gluon_models.data.formats.source import Source
from gluon_models.data.pairing import shared_parts
from gluon_models.utils.errors import UserError
from gluon_models.utils.files import read_text


def is_class_list(file: Path) -> bool:
    return file.name.lower() in ("classes.txt", "_classes.txt") or file.suffix.lower() in (".names", ".labels")


class ClassNames:
    """A YAML above the labels decides, as in Ultralytics. Otherwise the nearest list does, as in labelImg."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._lists = list(filter(is_class_list, source.files))
        self._by_folder: dict[Path, tuple[Path, dict[int, str]]] = {}
        self._get_for_label = lru_cache(maxsize=1)(lambda label: self.for_folder(label.parent))  # Called for each row.

    def name(self, class_id: float, label: Path, line: int) -> str:
        file, names = self._get_for_label(label)
        if class_id not in names:
            raise UserError(f"line {line} has class {class_id:g}, but {file} names {len(names)}.")
        return names[int(class_id)]

    def point_size(self, label: Path, row_length: int) -> int | None:
        """Return the number of values to a point, if the YAML says that rows of this length are a box and points."""
        file, _ = self._get_for_label(label)
        shape = self._source.descriptions.get(file, {}).get("kpt_shape")
        if not isinstance(shape, list):
            return None
        count, size = (int(number(value, f"kpt_shape in {file}")) for value in shape)
        return size if row_length - 4 - count * size in (0, 1) else None

    def for_folder(self, folder: Path) -> tuple[Path, dict[int, str]]:
        """Return the file that names the classes of the labels in `folder`, and those names."""
        if folder not in self._by_folder:
            self._by_folder[folder] = self._choose(folder)
        return self._by_folder[folder]

    def _choose(self, folder: Path) -> tuple[Path, dict[int, str]]:
        descriptions = self._source.descriptions

        def rank(file: Path) -> tuple[int, ...]:
            is_above, nearness = folder.is_relative_to(file.parent), shared_parts(file.parts[:-1], folder.parts)
            return is_above, is_above and file in descriptions, nearness, file in descriptions, file.stem == "data"

        candidates = sorted([*descriptions, *self._lists], key=rank, reverse=True)
        if not candidates:
            raise UserError("its classes are numbers without names. Add classes.txt, or a data YAML with `names`.")
        file, *others = candidates
        names = self._read(file)
        for other in others:
            overruled = other.parent == file.parent or (file in descriptions and other in self._lists)
            if overruled and folder.is_relative_to(other.parent):
                self._compare(file, names, other)
        return file, names

    def _compare(self, file: Path, names: dict[int, str], other: Path) -> None:
        try:
            clashes = [
                f"calls class {i} '{n}', but {file} '{names[i]}'"
                for i, n in self._read(other).items()
                if names.get(i, n) != n
            ]
        except UserError:  # Nothing depends on it.
            return
        problems = [Problem(str(other), f"{clash}, which is used. Mend or remove one.") for clash in clashes[:1]]
        self._source.problems.extend(problem for problem in problems if problem not in self._source.problems)

    def _read(self, file: Path) -> dict[int, str]:
        names = read_text(file).splitlines() if is_class_list(file) else self._source.descriptions[file]["names"]
        if isinstance(names, str):
            raise UserError(f"`names` in {file} must be a list, such as [nut, bolt].")
        pairs = names.items() if isinstance(names, dict) else enumerate(name for name in names if str(name).strip())
        return {int(number(index, f"a class id in {file}")): str(name).strip() for index, name in pairs}
