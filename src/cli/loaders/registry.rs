//! The drivers and layers that are registered with the loaders, by files and by environment variables.

use super::Loader;
use crate::sys::file::path_from_bytes;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs, io};
use tempfile::TempDir;

pub const LAYER_FOLDER: &str = "/etc/OpenCL/layers";
pub const LAYER_FOLDER_VARIABLE: &str = "OPENCL_LAYER_PATH";
pub const DRIVER_LIST_VARIABLE: &str = "OCL_ICD_FILENAMES";

pub struct Registration {
    pub library: PathBuf,
    /// The file or variable that names it.
    pub source: PathBuf,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn driver_folder() -> PathBuf {
    variable("OCL_ICD_VENDORS").or_else(|| variable("OPENCL_VENDOR_PATH")).unwrap_or("/etc/OpenCL/vendors".into())
}

pub fn drivers() -> Vec<Registration> {
    let (place, mut drivers) = (driver_folder(), in_variable(DRIVER_LIST_VARIABLE));
    // ocl-icd also takes one .icd file, or one library, in place of the folder.
    match place.extension().and_then(OsStr::to_str) {
        _ if place.is_dir() => drivers.extend(in_folder(&place, "icd")),
        Some("icd") => {
            drivers.extend(in_file(&place).or_else(|| in_file(&Path::new("/etc/OpenCL/vendors").join(&place))))
        }
        _ if place.to_string_lossy().contains(".so") => drivers.extend(in_variable("OCL_ICD_VENDORS")),
        _ => {}
    }
    drivers
}

/// In the order of loading.
pub fn layers() -> Vec<Registration> {
    let mut layers = in_folder(&variable(LAYER_FOLDER_VARIABLE).unwrap_or(LAYER_FOLDER.into()), "lay");
    layers.extend(in_variable("OPENCL_LAYERS"));
    layers
}

pub fn misses_listed_drivers(loader: &Loader) -> bool {
    variable(DRIVER_LIST_VARIABLE).is_some() && !loader.reads(DRIVER_LIST_VARIABLE)
}

/// The user has not chosen where the `.icd` files are.
pub fn uses_default_folder() -> bool {
    variable("OCL_ICD_VENDORS").or_else(|| variable("OPENCL_VENDOR_PATH")).is_none()
}

/// A new folder in `parent` with an `.icd` file for each driver, for a loader that reads only such files.
pub fn write_driver_folder(parent: &Path) -> io::Result<TempDir> {
    let folder = TempDir::with_prefix_in("clsan-", parent)?;
    let mut seen = HashSet::new();
    for (nth, driver) in drivers().into_iter().filter(|driver| seen.insert(driver.library.clone())).enumerate() {
        fs::write(
            folder.path().join(format!("{nth:03}.icd")),
            [driver.library.as_os_str().as_encoded_bytes(), b"\n"].concat(),
        )?;
    }
    Ok(folder)
}

fn in_variable(name: &str) -> Vec<Registration> {
    let list = env::var_os(name).unwrap_or_default();
    let libraries = env::split_paths(&list).filter(|library| !library.as_os_str().is_empty());
    libraries.map(|library| Registration { library, source: name.into() }).collect()
}

fn in_folder(folder: &Path, extension: &str) -> Vec<Registration> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = files.filter(|file| file.extension().is_some_and(|it| it == extension)).collect();
    files.sort();
    files.iter().filter_map(|file| in_file(file)).collect()
}

fn in_file(file: &Path) -> Option<Registration> {
    let text = file.is_file().then(|| fs::read(file).ok())??;
    let library = path_from_bytes(text.strip_suffix(b"\n").unwrap_or(&text)).into();
    Some(Registration { library, source: file.to_owned() })
}
