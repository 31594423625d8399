"""NumPy arrays that are lent to OpenCL, in the scene that the argument names."""

import sys

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
array = np.zeros(1 << 18, np.int32)
scene = sys.argv[1]

if scene in ("dropped", "legal-dropped"):
    wrapped = cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=array)
    cl.enqueue_fill_buffer(queue, wrapped, np.int32(7), 0, array.nbytes)
    if scene == "legal-dropped":
        queue.finish()
    del wrapped
    del array  # at: dropped
else:
    sevens = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array + 7)
    read = cl.enqueue_copy(queue, array, sevens, is_blocking=False)
    if scene == "legal-read":
        read.wait()
    print(array.sum() == 7 * array.size)  # at: early
queue.finish()
