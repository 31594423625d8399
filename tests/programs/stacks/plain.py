"""Leaks contexts through ctypes."""

from ctypes import CDLL, c_uint64

cl = CDLL("libOpenCL.so.1")
# A generated binding, which has no line to fix.
create = eval("lambda *arguments: cl.clCreateContextFromType(*arguments)", {"cl": cl})


def connect():
    create(None, c_uint64(0xFFFFFFFF), None, None, None)  # at: context


for _ in range(3):
    connect()  # at: caller
