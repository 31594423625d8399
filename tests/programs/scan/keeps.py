"""Leaks buffers through ctypes. The size of each is its line number."""

import ctypes
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p

cl = ctypes.CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateBuffer.restype = c_void_p
platform, device = c_void_p(), c_void_p()
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None)
context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))


def buffer():
    return cl.clCreateBuffer(context, c_uint64(0), c_size_t(sys._getframe(1).f_lineno), None, None)


pointers = {"cache": c_void_p(buffer())}  # kept
numbers = [buffer()]  # kept
for _ in range(20):
    buffer()  # lost
