package app;

import static app.Device.CL;

import com.sun.jna.Pointer;
import org.junit.Test;

public final class BufferTest {
    private static Pointer allocate(Device device) {
        return CL.clCreateBuffer(device.context, 0, 16, null, null); // at: allocate
    }

    @Test
    public void releases() {
        try (Device device = new Device()) {
            CL.clReleaseMemObject(allocate(device));
        }
    }

    @Test
    public void forgets() {
        try (Device device = new Device()) {
            allocate(device);
        }
    }
}
