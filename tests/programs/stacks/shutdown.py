"""Calls OpenCL while the interpreter shuts down: from daemon threads without the GIL, and from a finalizer."""

import ctypes
import os
import threading

import pyopencl as cl

# The threads' frames must not keep this module's globals, and so the finalizer, alive.
# They go through ctypes, as pyopencl aborts when Python ends a thread that is inside it.
WORKER = """
while True:
    opencl.clRetainContext(handle)
    opencl.clReleaseContext(handle)
    started.set()
"""


class Late:
    def __init__(self, context: cl.Context) -> None:
        self.needs = (context, cl.Buffer, ctypes.pythonapi.Py_IncRef, ctypes.py_object, os.write)

    def __del__(self) -> None:
        context, buffer, keep, wrap, write = self.needs
        keep(wrap(buffer(context, 0, 4)))  # at: finalizer
        write(1, b"finalized\n")


context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
for _ in range(2):
    started = threading.Event()
    names = {"opencl": ctypes.CDLL(cl._cl.__file__), "handle": ctypes.c_void_p(context.int_ptr), "started": started}
    threading.Thread(target=exec, args=(WORKER, names), daemon=True).start()
    assert started.wait(60)
late = Late(context)
