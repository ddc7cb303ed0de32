"""Shell commands about a finished run, for the advice in its report."""

import itertools
import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from gluon_models import zoo
from gluon_models.runs.record import RunRecord


@dataclass(frozen=True)
class RunCommands:
    record: RunRecord
    run_directory: Path

    def format_train(self, epochs: int | None = None, size: int | None = None, tile: int | None = None) -> str:
        """Return a command that repeats the run in an unused directory, at the default length or for `epochs`."""
        record = self.record
        candidates = (Path(f"{self.run_directory}_{number}") for number in itertools.count(2))
        flags = {
            "--out": next(path for path in candidates if not path.exists()),
            "--val": record.val,
            "--init": record.init,
            "--recipe": record.recipe,
            "--backbone-weights": record.pretrained if isinstance(record.pretrained, str) else None,
            "--size": size or (record.size and "x".join(map(str, record.size))),
            "--tile": tile,
            "--epochs": epochs,
        }
        arguments = [str(word) for flag, value in flags.items() if value for word in (flag, value)]
        arguments += ["--no-pretrained"] * (record.pretrained is False)
        is_default_task = record.task == zoo.entry(record.arch).training_task
        for name, value in (record.options | ({} if is_default_task else {"task": record.task})).items():
            arguments += ["--set", f"{name}={json.dumps(value, ensure_ascii=False)}"]
        return shlex.join(["gluon-models", "train", record.arch, record.data, *arguments])

    def format_eval(self, *arguments: str) -> str:
        return self._format_scoring("eval", self.record.val or self.record.data, *arguments)

    def format_audit(self) -> str:
        if zoo.entry(self.record.arch).task not in ("detection", "text"):  # `check` draws their labels on a sheet.
            return shlex.join(["gluon-models", "check", self.record.data])
        return self._format_scoring("audit", self.record.data)

    def _format_scoring(self, command: str, data: str, *arguments: str) -> str:
        options = self.record.options
        reading = [word for old, new in options.get("rename", {}).items() for word in ("--rename", f"{old}={new}")]
        reading += ["--rescale-labels"] * bool(options.get("rescale_labels"))
        return shlex.join(["gluon-models", command, str(self.run_directory), data, *reading, *arguments])
