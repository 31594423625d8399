//! The machine's ICD loaders and drivers, and how a run gets a loader that supports layers.

pub mod registry;
mod search;
mod watch;

pub use search::{SONAME, installed, replacement};
pub use support::Support;
pub use watch::Watch;

use crate::sys::switch::support;
use std::path::{Path, PathBuf};

pub const GET_A_LOADER: &str = "install ocl-icd 2.3 or later (Debian: ocl-icd-libopencl1) or the Khronos loader";
pub const GET_A_DRIVER: &str = "install your device's OpenCL driver, or PoCL for the CPU (Debian: pocl-opencl-icd)";

pub struct Loader {
    pub path: PathBuf,
    pub support: Support,
    bytes: Vec<u8>,
}

impl Loader {
    /// `None` unless `path` is a library for this machine.
    pub fn read(path: &Path) -> Option<Loader> {
        let bytes = path.is_file().then(|| std::fs::read(path).ok())??;
        Some(Loader { path: std::path::absolute(path).ok()?, support: Support::of(&bytes)?, bytes })
    }

    /// Whether it knows this environment variable.
    pub fn reads(&self, variable: &str) -> bool {
        support::contains(&self.bytes, variable.as_bytes())
    }

    pub fn reads_lay_files(&self) -> bool {
        self.support == Support::Layers && self.reads(registry::LAYER_FOLDER_VARIABLE)
    }
}
