// Makes calls from every kind of destructor.
#include "hazard.h"

extern "C" void call_at_unload(void (*)());

struct Global {
    cl_mem buffer;
    ~Global()
    {
        CHECK(clReleaseMemObject(buffer));
        PLANT_BUGS(ctx);
    }
};

struct PerThread {
    cl_mem buffer;
    bool is_main;
    ~PerThread()
    {
        CHECK(clReleaseMemObject(buffer));
        if (is_main)
            PLANT_BUGS(ctx);
    }
};

static Global global;
static thread_local PerThread per_thread;
static pthread_key_t key;

static void drop_key(void *buffer)
{
    CHECK(clReleaseMemObject(static_cast<cl_mem>(buffer)));
    PLANT_BUGS(ctx);
}

static void *worker(void *)
{
    per_thread.buffer = small_buffer(ctx);
    CHECK(pthread_setspecific(key, small_buffer(ctx)));
    return nullptr;
}

static void last_words()
{
    PLANT_BUGS(ctx);
    teardown();
    puts("torn down");
}

int main()
{
    setup();
    // Made after the layer's keys, so its destructor runs after theirs.
    CHECK(pthread_key_create(&key, drop_key));
    global.buffer = small_buffer(ctx);
    per_thread.buffer = small_buffer(ctx);
    per_thread.is_main = true;
    call_at_unload(last_words);
    CHECK(pthread_join(start_thread(worker, nullptr), nullptr));
}
