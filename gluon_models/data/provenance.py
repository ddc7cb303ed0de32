"""The record of its training and validation images that a model carries in its spec."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gluon_models.data.dataset import Sample
from gluon_models.data.signatures import SIGNATURE_DTYPE, compute_signatures
from gluon_models.runs.spec import ModelSpec, StoredProvenance
from gluon_models.utils.errors import UserError

MAX_STORED_IMAGES = 20_000  # Each adds up to 123 bytes to every model file.
_DIGEST_BYTES = 20


@dataclass(frozen=True, eq=False)
class Provenance:
    """The default value describes a model that is known to have seen no user's image."""

    trained: frozenset[str] = frozenset()  # Digests of the training images.
    held_out: frozenset[str] = frozenset()  # Digests of the validation images, which selected the weights.
    signatures: np.ndarray = field(default_factory=lambda: np.zeros(0, SIGNATURE_DTYPE))  # Of both.
    is_complete: bool = True  # False if the model may have seen further images.

    @classmethod
    def from_samples(cls, training: Sequence[Sample], validation: Sequence[Sample]) -> "Provenance":
        trained, held_out = (frozenset(sample.digest for sample in split) for split in (training, validation))
        return cls(trained, held_out, compute_signatures([*training, *validation]))

    @classmethod
    def from_spec(cls, spec: ModelSpec) -> "Provenance":
        if (stored := spec.provenance) is None:
            return cls(is_complete=False)
        try:
            signatures = np.frombuffer(base64.b64decode(stored["signatures"]), SIGNATURE_DTYPE)
            trained, held_out = _decode_digests(stored["trained"]), _decode_digests(stored["held_out"])
            return cls(trained, held_out, signatures, stored["is_complete"] is True)
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(f"The provenance in the spec of {spec} is damaged ({error!r}).") from error

    def __or__(self, other: "Provenance") -> "Provenance":
        return Provenance(
            self.trained | other.trained,
            self.held_out | other.held_out,
            np.unique(np.concatenate([self.signatures, other.signatures])),
            self.is_complete and other.is_complete,
        )

    def store_in(self, spec: ModelSpec) -> ModelSpec:
        """Return `spec` with this provenance, or with none if it exceeds MAX_STORED_IMAGES."""
        stored = StoredProvenance(
            is_complete=self.is_complete,
            trained=_encode_digests(self.trained),
            held_out=_encode_digests(self.held_out),
            signatures=base64.b64encode(self.signatures.tobytes()).decode(),
        )
        return replace(spec, provenance=stored if len(self.trained | self.held_out) <= MAX_STORED_IMAGES else None)


def mark_incomplete(spec: ModelSpec) -> ModelSpec:
    """Return `spec` for weights that may have been trained on unrecorded images since."""
    return replace(Provenance.from_spec(spec), is_complete=False).store_in(spec) if spec.provenance else spec


def _encode_digests(digests: Iterable[str]) -> str:
    return base64.b64encode(bytes.fromhex("".join(sorted(digests)))).decode()


def _decode_digests(text: str) -> frozenset[str]:
    return frozenset(row.tobytes().hex() for row in np.frombuffer(base64.b64decode(text), f"V{_DIGEST_BYTES}"))
