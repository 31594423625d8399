"""Tests that leak from one line, and one that does not."""

import ctypes
from collections.abc import Iterator

import pyopencl as cl
import pytest


@pytest.fixture(scope="module")
def context() -> Iterator[cl.Context]:
    yield cl.Context(cl.get_platforms()[0].get_devices()[:1])


@pytest.mark.parametrize("count", [0, 1, 2])
def test_buffers(context: cl.Context, count: int) -> None:
    for _ in range(count):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(cl.Buffer(context, 0, 4)))  # at: leak
