"""Live Python objects on their way to another process."""

import contextlib
import io
import sys
from collections.abc import Iterable
from typing import Any

import cloudpickle

from ..core.errors import InputError, one_line
from ..experiment.fingerprint import reduced


def packed(value: object, modules: Iterable[str]) -> bytes:
    """The code from `modules` travels too, so the other side runs what this one holds and needs none of the files."""
    with contextlib.ExitStack() as stack, io.BytesIO() as buffer:
        for name in set(modules).intersection(sys.modules) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            _Pickler(buffer).dump(value)
        except Exception as error:
            raise InputError(
                f"an object in the spec cannot be sent to another process ({one_line(error)}); take that part out "
                "of it, or run without workers and timeout, in a Python that was started after your last edit"
            ) from error
        return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        return reduced(value) or super().reducer_override(value)
