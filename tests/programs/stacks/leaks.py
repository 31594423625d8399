"""Leaks pyopencl objects, from the lines that the comments mark."""

import ctypes
import threading

import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)


def leak(thing: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def größe() -> None:
    leak(cl.Buffer(context, cl.mem_flags.READ_WRITE, 4))  # at: three


def read_without_the_gil() -> None:
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
    leak(cl.enqueue_copy(queue, bytearray(4), buffer))  # at: read


def main() -> None:
    for _ in range(3):
        größe()  # at: caller
    for _ in range(2):
        leak(cl.Buffer(context, cl.mem_flags.READ_WRITE, 4))  # at: two
    reader = threading.Thread(target=read_without_the_gil)
    reader.start()
    reader.join()
    # Each code object takes the address of the one before.
    for blank_lines in range(4):
        exec(compile("\n" * blank_lines + "leak(cl.Buffer(context, 0, 4))", "<made up>", "exec"))


main()
del queue, context
