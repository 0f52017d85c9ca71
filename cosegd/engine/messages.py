"""Pickling what one process tells another, so that an exception can never spoil the message.

Dask has every exception pickled with its context, which may be anything. Those of other libraries
may not pickle or load at all.
"""

import io
from typing import Any

import cloudpickle

from cosegd.errors import CosegdError

_PLAIN = (str, bytes, int, float, type(None))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, BaseException):
            return super().reducer_override(value)
        notes = {"__notes__": value.__notes__} if hasattr(value, "__notes__") else {}
        if isinstance(value, CosegdError):
            plain = (each if isinstance(each, _PLAIN) else str(each) for each in value.args)
            return type(value), tuple(plain), notes
        builtin = next(kind for kind in type(value).__mro__ if kind.__module__ == "builtins")
        if issubclass(builtin, UnicodeError | BaseExceptionGroup):  # these take no plain message
            builtin = RuntimeError
        name = "" if builtin is type(value) else f"{type(value).__name__}: "
        return builtin, (f"{name}{value}",), notes


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()
