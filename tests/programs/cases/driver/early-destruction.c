/* A released buffer must live for its sub-buffer, and for a command that cannot have run yet. */
#include "../steps.h"

int main(void)
{
    setup();
    cl_mem whole = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err)); // expect: driver-early-destruction
    cl_mem part = SUB_BUFFER(whole, 0, 1024);
    CHECK(clReleaseMemObject(whole));
    CHECK(clReleaseMemObject(part));

    cl_mem data = made(clCreateBuffer(ctx, CL_MEM_READ_WRITE, BYTES, NULL, &err)); // expect: driver-early-destruction
    cl_event gate = new_gate();
    CHECK(FILL(queue, data, 0, 64, AFTER(gate), NULL));
    CHECK(clReleaseMemObject(data));
    open_gate(gate);
    return teardown();
}
