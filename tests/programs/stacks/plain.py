"""Leaks contexts through ctypes."""

from ctypes import CDLL, c_uint64

cl = CDLL("libOpenCL.so.1")


def connect():
    cl.clCreateContextFromType(None, c_uint64(0xFFFFFFFF), None, None, None)  # at: context


for _ in range(3):
    connect()  # at: caller
