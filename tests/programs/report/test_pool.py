"""Leaks through pyopencl, from one line with two callers."""
import ctypes

import pyopencl as cl


def leak(context: cl.Context) -> None:
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)  # @leak
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(buffer))


def test_leaks() -> None:
    context = cl.create_some_context(interactive=False)
    leak(context)
    leak(context)


def test_is_clean() -> None:
    cl.Buffer(cl.create_some_context(interactive=False), cl.mem_flags.READ_WRITE, 64).release()
