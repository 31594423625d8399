package app;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;
import com.sun.jna.ptr.PointerByReference;

/** A context on the first device, through JNA. */
final class Device implements AutoCloseable {
    interface OpenCL extends Library {
        int clGetPlatformIDs(int capacity, PointerByReference platforms, Pointer count);
        int clGetDeviceIDs(Pointer platform, long type, int capacity, PointerByReference devices, Pointer count);
        Pointer clCreateContext(Pointer properties, int count, PointerByReference devices, Pointer notify,
                Pointer data, Pointer status);
        Pointer clCreateBuffer(Pointer context, long flags, long size, Pointer host, Pointer status);
        Pointer clCreateCommandQueue(Pointer context, Pointer device, long properties, Pointer status);
        int clEnqueueReadBuffer(Pointer queue, Pointer buffer, int blocking, long offset, long size, Pointer target,
                int waits, Pointer list, Pointer event);
        int clFinish(Pointer queue);
        int clReleaseCommandQueue(Pointer queue);
        int clRetainMemObject(Pointer buffer);
        int clReleaseMemObject(Pointer buffer);
        int clReleaseContext(Pointer context);
    }

    static final OpenCL CL = Native.load("libOpenCL.so.1", OpenCL.class);
    private static final long ALL_TYPES = 0xffffffffL;

    final Pointer id, context;

    Device() {
        PointerByReference platform = new PointerByReference(), device = new PointerByReference();
        CL.clGetPlatformIDs(1, platform, null);
        CL.clGetDeviceIDs(platform.getValue(), ALL_TYPES, 1, device, null);
        id = device.getValue();
        context = java.util.Objects.requireNonNull(CL.clCreateContext(null, 1, device, null, null, null));
    }

    @Override
    public void close() {
        CL.clReleaseContext(context);
    }
}
