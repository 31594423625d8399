/* Objects made from OpenGL's and EGL's are counted like any other. Work that is handed back to OpenGL may be
 * waited for there, so it is not pending at exit. */
#include "steps.h"
#include <CL/cl_egl.h>
#include <CL/cl_gl.h>

int main(void)
{
    setup();
    need_test_driver();
    cl_mem vertices = made(clCreateFromGLBuffer(ctx, CL_MEM_READ_WRITE, 1, &err)); // expect: leak
    cl_mem texture = made(clCreateFromGLTexture(ctx, CL_MEM_READ_WRITE, 0x0DE1, 0, 2, &err)); // expect: leak
    cl_mem frame = made(clCreateFromEGLImageKHR(ctx, &err, &err, CL_MEM_READ_WRITE, NULL, &err)); // expect: leak
    cl_event fence = made(clCreateEventFromEGLSyncKHR(ctx, &err, &err, &err)); // expect: leak
    CHECK(clEnqueueAcquireGLObjects(queue, 1, &vertices, AFTER(fence), NULL));
    CHECK(FILL(queue, vertices, 0, 64, NOW, NULL));
    CHECK(clEnqueueReleaseGLObjects(queue, 1, &vertices, NOW, NULL));
    if (IS_FIXED) {
        CHECK(clReleaseMemObject(vertices));
        CHECK(clReleaseMemObject(texture));
        CHECK(clReleaseMemObject(frame));
        CHECK(clReleaseEvent(fence));
    }
    return teardown_without_waiting();
}
