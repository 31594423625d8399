package app;

import static app.Device.CL;

import com.sun.jna.Memory;
import com.sun.jna.Pointer;

/** Reads a result too early, while the JVM takes faults of its own for null pointers and a full stack. */
final class EarlyRead {
    private static final long SIZE = 1 << 18, COPY_HOST_PTR = 1 << 5;

    private static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    private static int faultInTheJvm() {
        int caught = 0;
        for (int round = 0; round < 100_000; round++) {
            try {
                caught += (round % 1000 == 0 ? null : "").length();
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        try {
            descend(0);
        } catch (StackOverflowError expected) {
            caught++;
        }
        return caught;
    }

    public static void main(String[] arguments) {
        try (Device device = new Device(); Memory values = new Memory(SIZE)) {
            values.setMemory(0, SIZE, (byte) 7);
            Pointer queue = CL.clCreateCommandQueue(device.context, device.id, 0, null);
            Pointer buffer = CL.clCreateBuffer(device.context, COPY_HOST_PTR, SIZE, values, null);
            CL.clEnqueueReadBuffer(queue, buffer, 0, 0, SIZE, values, 0, null, null);
            int caught = faultInTheJvm();
            if (arguments.length > 0) {
                CL.clFinish(queue);
            }
            values.getByte(SIZE / 2); // at: early
            CL.clFinish(queue);
            System.out.println(caught + " " + values.getByte(SIZE / 2));
            CL.clReleaseMemObject(buffer);
            CL.clReleaseCommandQueue(queue);
        }
    }
}
