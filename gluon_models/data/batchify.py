"""Joining samples into a batch: in NumPy, and as the NDArrays that GluonCV's `Stack`, `Pad` and `Tuple` give."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gluon_models.utils.errors import UserError

Batchify = Callable[[Sequence[Any]], Any]


def stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Join arrays of one shape along a new first axis."""
    return np.stack(arrays)


def pad(arrays: Sequence[np.ndarray], value: float = 0) -> np.ndarray:
    """Stack arrays after filling each with `value` up to the largest length on every axis."""
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return stack(arrays)
    batch = np.full((len(arrays), *np.max(list(shapes), 0)), value, arrays[0].dtype)
    for row, array in zip(batch, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return batch


def as_numpy(array: Any) -> np.ndarray:
    return array.asnumpy() if hasattr(array, "asnumpy") else np.asarray(array)


def _as_ndarray(array: np.ndarray) -> Any:
    from gluon_models.utils.mx import nd  # Here, so that the rest needs no MXNet.

    return nd.array(array, dtype=np.float32 if array.dtype == np.float64 else array.dtype)


class Stack:
    """A batchify function that stacks numbers, or arrays of one shape, along a new first axis.

    Examples:
        >>> Stack()([np.zeros(3), np.ones(3)]).shape
        (2, 3)
    """

    def __call__(self, data: Sequence[Any]) -> Any:
        """Stack the samples.

        Args:
            data: The samples, as numbers, NumPy arrays or NDArrays.

        Returns:
            An NDArray of the samples' data type, except that float64 becomes float32.

        Raises:
            ValueError: If the samples differ in shape.
        """
        return _as_ndarray(stack(list(map(as_numpy, data))))


class Pad:
    """A batchify function that pads arrays at the end of every axis on which they differ, and stacks them.

    Args:
        axis: The axis whose lengths `ret_length` returns.
        pad_val: The padding value.
        ret_length: Whether to also return the lengths before padding.

    Examples:
        >>> Pad(pad_val=-1)([[1, 2], [3]]).asnumpy().tolist()
        [[1, 2], [3, -1]]
    """

    def __init__(self, axis: int = 0, pad_val: float = 0, *, ret_length: bool = False) -> None:
        self._axis, self._value, self._returns_length = axis, pad_val, ret_length

    def __call__(self, data: Sequence[Any]) -> Any:
        """Pad and stack the samples.

        Args:
            data: Arrays with the same number of axes.

        Returns:
            The batch as an NDArray or, with `ret_length`, a tuple of the batch and the int32 lengths along `axis`.
        """
        arrays = list(map(as_numpy, data))
        batch = _as_ndarray(pad(arrays, self._value))
        if not self._returns_length:
            return batch
        return batch, _as_ndarray(np.array([array.shape[self._axis] for array in arrays], np.int32))


class Tuple:
    """A batchify function for tuples, which applies one batchify function to each field.

    Args:
        fn: The function for the first field, or a list of the functions for all fields.
        *args: The functions for the remaining fields.

    Examples:
        >>> images, labels = Tuple(Stack(), Pad())([(np.zeros(4), [1]), (np.ones(4), [2, 3])])
        >>> images.shape, labels.shape
        ((2, 4), (2, 2))
    """

    def __init__(self, fn: Batchify | Sequence[Batchify], *args: Batchify) -> None:
        self._functions = [*fn, *args] if isinstance(fn, Sequence) else [fn, *args]

    def __call__(self, data: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        """Batch each field of the samples.

        Args:
            data: The samples, each with one field for each function.

        Returns:
            The batch of each field.

        Raises:
            UserError: If the number of fields differs from the number of functions.
        """
        if len(data[0]) != len(self._functions):
            raise UserError(f"Each sample has {len(data[0])} fields, but this Tuple has {len(self._functions)}.")
        fields = zip(*data, strict=True)
        return tuple(function(field) for function, field in zip(self._functions, fields, strict=True))
