/* The child cannot reach the folder "records" after its first calls, as if it had dropped its privileges. */
#include "hazard.h"

int main(void)
{
    pid_t child = fork();
    if (child == 0) {
        setup();
        CHECK(rename("records", "elsewhere"));
        cl_mem buffer = small_buffer(ctx);
        CHECK(clReleaseMemObject(buffer));
        clReleaseMemObject(buffer);
        return teardown();
    }
    await_child(child);
    return rename("elsewhere", "records");
}
