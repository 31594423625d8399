//! A small OpenCL driver for testing clsan.
