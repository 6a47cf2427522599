"""Reading .npy files that hold pickles, without running anything that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from vstory.errors import VstoryError, first_line


def read_npy(path: Path) -> Any:
    """The file's content as plain lists, dicts, strings and numbers."""
    try:
        with path.open("rb") as file:
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            read_header = (
                np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            )
            if read_header(file)[2].hasobject:
                return _plain(_Unpickler(file, encoding="latin1").load())
        return np.load(path, allow_pickle=False).tolist()
    except Exception as error:  # a damaged pickle can raise anything
        raise VstoryError(f"{path} cannot be read: {first_line(error)}.") from error


class _Inert:
    """Stands in for a NumPy array or type, and only records what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _decode(dtype: _Inert, data: bytes | str) -> np.ndarray:
    kind = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        if module.partition(".")[0] == "numpy" and name == "scalar":
            return lambda dtype, data: _decode(dtype, data).item()
        if (module, name) == ("_codecs", "encode"):  # how the second protocol writes bytes
            return lambda text, _encoding: text.encode("latin1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and vstory runs no code from data")


def _plain(value: Any) -> Any:
    if isinstance(value, _Inert):
        _, shape, dtype, _, data = value.state
        if not isinstance(data, list):
            return _decode(dtype, data).reshape(shape).tolist()
        items = _plain(data)
        for length in reversed(shape[1:]):
            items = [items[start : start + length] for start in range(0, len(items), length)]
        return items if shape else items[0]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
