"""Compile the derivative of a user's loss, by recording the NumPy operations that it applies.

The record is a function of two floats with every constant written out, so helper functions and
closures compile too, and a constant that changes between runs gives a new function.
"""

import numbers
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from scipy.special import expit


class _Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands in for a number. Each operation on it adds a line of code, and gives a new symbol."""

    def __init__(self, name: str, lines: list[str]):
        self.name, self.lines = name, lines

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc is expit:
            return 1 / (1 + np.exp(-self))
        if getattr(np, ufunc.__name__, None) is not ufunc:
            return NotImplemented
        return self._record(f"np.{ufunc.__name__}({', '.join(map(_code, inputs))})")

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        if function is np.where:
            return self._record("{1} if {0} else {2}".format(*map(_code, inputs)))
        if function is np.clip and not options:
            return np.minimum(np.maximum(*inputs[:2]), inputs[2])
        return NotImplemented

    def __bool__(self) -> bool:
        raise TypeError("a branch on the arguments cannot be recorded")

    def _record(self, expression: str) -> "_Symbol":
        self.lines.append(f"    v{len(self.lines)} = {expression}")
        return _Symbol(f"v{len(self.lines) - 1}", self.lines)


def _code(value: Any) -> str:
    if isinstance(value, _Symbol):
        return value.name
    if not isinstance(value, numbers.Real):
        raise TypeError("only a number can be recorded")
    return repr(float(value))


@lru_cache(maxsize=64)
def _compile(source: str) -> Any:
    names: dict[str, Any] = {"np": np, "inf": np.inf}
    exec(source, names)
    return numba.cfunc("float64(float64, float64)", error_model="numpy")(names["f"])


def compile_function(function: Callable[[Any, Any], Any]) -> Any:
    """Return a function of two numbers as a C function, or None if it cannot be recorded."""
    lines = ["def f(first, second):"]
    try:
        result = _code(function(_Symbol("first", lines), _Symbol("second", lines)))
        return _compile("\n".join([*lines, f"    return {result}"]))
    except Exception:  # it does more than NumPy's arithmetic, and any error of its own will recur
        return None
