package app;

import static app.Device.CL;

import com.sun.jna.Pointer;

/** Two leaks and a use after release, unless the argument is "fixed". */
public final class Faults {
    public static void main(String[] arguments) throws InterruptedException {
        boolean fixed = arguments.length > 0;
        try (Device device = new Device()) {
            // Enough rounds for the JVM to compile the callees on the way.
            for (int round = 0; round < 1000; round++) {
                frame(device, fixed); // at: caller
            }
            Thread worker = new Thread(() -> {
                Pointer table = CL.clCreateBuffer(device.context, 0, 64, null, null); // at: worker
                if (fixed) {
                    CL.clReleaseMemObject(table);
                }
            });
            worker.start();
            worker.join();
            Pointer stale = CL.clCreateBuffer(device.context, 0, 64, null, null);
            CL.clReleaseMemObject(stale);
            if (!fixed) {
                CL.clRetainMemObject(stale); // at: stale
            }
        }
    }

    private static void frame(Device device, boolean fixed) {
        Pointer scratch = CL.clCreateBuffer(device.context, 0, 16, null, null); // at: frame
        if (fixed) {
            CL.clReleaseMemObject(scratch);
        }
    }
}
