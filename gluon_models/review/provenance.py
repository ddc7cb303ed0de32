"""Which of a set's images a run has trained on, and which it held out."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec

from gluon_models import zoo
from gluon_models.data.dataset import Dataset, Sample
from gluon_models.data.provenance import MAX_STORED_IMAGES, Provenance
from gluon_models.data.signatures import compute_signatures
from gluon_models.runs.record import RunRecord, SeenImages
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.errors import UserError
from gluon_models.utils.validation import plain

_IMAGE_FIELDS = {field.name for field in fields(Sample)}


def digests(samples: Iterable[Sample]) -> list[str]:
    return sorted({sample.digest for sample in samples})


def fingerprint(samples: Sequence[Sample]) -> str:
    return hashlib.sha1("".join(sample.digest for sample in samples).encode()).hexdigest()


def label_fingerprints(dataset: Dataset[Any]) -> dict[str, str]:
    """Return a hash of each split's images with their labels, which are the fields that a kind of sample adds."""
    hashes = {"train": hashlib.sha1(), "val": hashlib.sha1()}
    for split, total in hashes.items():
        for sample in dataset.split(split):
            labels = [getattr(sample, field.name) for field in fields(sample) if field.name not in _IMAGE_FIELDS]
            total.update(msgspec.json.encode([sample.digest, plain(labels)]))
    return {split: total.hexdigest() for split, total in hashes.items()}


def seen_by(record: RunRecord | None, dataset: Dataset[Any]) -> SeenImages | None:
    """Return the images that a run saw, or None if that can't be told."""
    if record is None or record.images:
        return record.images if record else None
    # Format 1 has only a fingerprint, which shows whether this is the very set that the run had.
    as_then = replace(dataset, group_near_copies=False)
    outside_named_splits = [sample for sample in dataset.samples if sample.split in (None, "train")]
    for trained, held_out in ((as_then.split("train"), as_then.split("val")), (outside_named_splits, [])):
        if fingerprint(trained) == record.fingerprint:
            return SeenImages(digests(trained), digests(held_out), [])
    return None


def trained_on(seen: Iterable[SeenImages | None]) -> set[str]:
    return {digest for images in seen if images for digest in images.trained + images.inherited}


def find_provenance(
    spec: ModelSpec | None, origin: Path | None, dataset: Dataset[Any], with_signatures: bool = False
) -> Provenance:
    """Return the provenance in a model's `spec`, or else that in the record of the run at `origin`.

    A record holds only digests. `with_signatures` computes the signatures from `dataset`, and the result is then
    complete only if `dataset` still has every recorded image.
    """
    if origin and zoo.is_pretrained(origin):  # No user's dataset holds a pretrained model's training images.
        return Provenance()
    if spec and spec.provenance:
        return Provenance.from_spec(spec)
    record = RunRecord.find(origin) if origin else None
    if not (record and (seen := seen_by(record, dataset))):
        return Provenance(is_complete=False)
    recorded = Provenance(frozenset(trained_on([seen])), frozenset(seen.held_out))
    if not with_signatures:
        return recorded
    expected = recorded.trained | recorded.held_out
    samples = {sample.digest: sample for sample in dataset.samples if sample.digest in expected}
    knows_init = record.init is None or record.init in zoo.PRETRAINED or bool(seen.inherited)
    is_complete = knows_init and len(samples) == len(expected)
    return replace(recorded, signatures=compute_signatures(list(samples.values())), is_complete=is_complete)


def add_provenance(spec: ModelSpec, dataset: Dataset[Any], init: Path | None) -> ModelSpec:
    """Return `spec` for a run on `dataset`. With `init`, `spec` holds the provenance of that initial model."""
    training, validation = dataset.split("train"), dataset.split("val")
    if len(training) + len(validation) > MAX_STORED_IMAGES:
        return replace(spec, provenance=None)
    inherited = find_provenance(spec, init, dataset, with_signatures=True) if init else Provenance()
    return (inherited | Provenance.from_samples(training, validation)).store_in(spec)


def with_held_out(dataset: Dataset[Any], held_out: set[str]) -> Dataset[Any]:
    """Return `dataset` with the images `held_out` as its validation split, unless its own files name one."""
    if any(sample.split == "val" for sample in dataset.samples):
        return dataset
    samples = [replace(s, split="val") if s.digest in held_out and s.split != "test" else s for s in dataset.samples]
    return replace(dataset, samples=samples)


def as_started(dataset: Dataset[Any], record: RunRecord) -> Dataset[Any]:
    """Return `dataset` split as the run of `record` split it, if its images and labels are still the same."""
    seen = seen_by(record, dataset)
    if seen and fingerprint(dataset.split("train")) != record.fingerprint:
        dataset = with_held_out(dataset, set(seen.held_out))
    labels = label_fingerprints(dataset)
    changes = {
        "training images": fingerprint(dataset.split("train")) != record.fingerprint,
        "training labels": labels["train"] != record.labels.get("train", labels["train"]),
        "validation images or labels": labels["val"] != record.labels.get("val", labels["val"]),
    }
    for part, changed in changes.items():
        if changed:
            raise UserError(
                f"{dataset.root}: the {part} are not those that the run was started on. "
                "Put them back, or train afresh without --resume."
            )
    return dataset
