"""Train at the default settings for a set time, then score the export on the test split.

python benchmarks/accuracy.py centernet_lite bccd 3
"""

import argparse
import json
import resource
from pathlib import Path

from common import DATA

import gluon_models as gm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("arch")
parser.add_argument("data")
parser.add_argument("minutes", type=float)
parser.add_argument("--runs", type=Path, default=Path("runs"))
arguments = parser.parse_args()

data = DATA / arguments.data
run = gm.train(arguments.arch, data, arguments.runs / f"{arguments.arch}_{arguments.data}", minutes=arguments.minutes)
model = gm.load(run)
last = json.loads((run.path / "metrics.jsonl").read_text().splitlines()[-1])
print(
    arguments.arch,
    arguments.data,
    model.spec.input_size,
    run.precision,
    f"{last['epoch']} epochs in {last['seconds']} s",
)
print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
for split in ("val", "test"):
    scores = gm.evaluate(model, data, split)
    print(split, json.dumps(scores.get("fits") or {k: round(v, 4) for k, v in scores.items() if isinstance(v, float)}))
