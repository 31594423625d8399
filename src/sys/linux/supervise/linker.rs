//! Where the dynamic linker finds libraries.

use super::files::locate_program;
use super::host::dynamic_linker;
use crate::sys::file::path_from_bytes;
use crate::sys::switch::support::{contains, is_native};
use std::ffi::{CStr, OsStr};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// The paths at which it looks for a library, in its order. They need not exist.
pub fn places_of(soname: &str) -> Vec<PathBuf> {
    let path = env::var_os("LD_LIBRARY_PATH").filter(|path| !path.is_empty());
    let from_path = path.iter().flat_map(env::split_paths).map(|folder| folder.join(soname));
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let usual = [&multiarch, "/usr/lib64", "/usr/lib"].map(|folder| Path::new(folder).join(soname));
    let cached = in_cache(&fs::read("/etc/ld.so.cache").unwrap_or_default(), soname).unwrap_or_default();
    from_path.chain(cached).chain(usual).collect()
}

/// The paths that ldconfig's cache has for a library. A header of 48 bytes holds the number of entries. Each
/// entry of 24 holds the offsets of a name and of a path.
fn in_cache(file: &[u8], soname: &str) -> Option<Vec<PathBuf>> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    let cache = &file[file.windows(MAGIC.len()).position(|bytes| bytes == MAGIC)?..];
    let number = |at: usize| Some(u32::from_ne_bytes(cache.get(at..at + 4)?.try_into().ok()?) as usize);
    let text = |at: usize| Some(CStr::from_bytes_until_nul(cache.get(number(at)?..)?).ok()?.to_bytes());
    let entries = (48..cache.len()).step_by(24).take(number(MAGIC.len())?);
    let paths = entries.filter(|entry| text(entry + 4) == Some(soname.as_bytes())).filter_map(|entry| text(entry + 8));
    Some(paths.map(|path| path_from_bytes(path).into()).collect())
}

/// Those that `program` is linked to, directly or not. Empty for a script.
pub fn libraries_of(program: &OsStr) -> Vec<PathBuf> {
    let listing = list_libraries(program).unwrap_or_default();
    let paths = listing.split(|&byte| byte == b'\n').filter_map(|line| {
        let line = &line[..line.iter().rposition(|&byte| byte == b'(')?];
        let start = line.windows(4).position(|bytes| bytes == b" => ").map_or(0, |arrow| arrow + 4);
        Some(path_from_bytes(line[start..].trim_ascii()).to_owned())
    });
    paths.collect()
}

/// Asks the dynamic linker, which runs none of the program's code for this.
fn list_libraries(program: &OsStr) -> Option<Vec<u8>> {
    let (program, linker) = (locate_program(program)?, dynamic_linker()?);
    let mut start = Vec::new();
    fs::File::open(&program).ok()?.take(4096).read_to_end(&mut start).ok()?;
    if !is_native(&start) || !contains(&start, linker.as_encoded_bytes()) {
        return None;
    }
    let mut command = Command::new(linker);
    command.arg("--list").arg(program).env_remove("LD_AUDIT").env_remove("LD_DEBUG");
    Some(command.stdin(Stdio::null()).output().ok()?.stdout)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_read_as_ldconfig_reads_it() {
        let listing = Command::new("/sbin/ldconfig").arg("-p").output().unwrap().stdout;
        let lines = str::from_utf8(&listing).unwrap().lines().filter(|line| line.starts_with("\tlibOpenCL.so.1 "));
        let expected: Vec<PathBuf> = lines.map(|line| line.split_once(" => ").unwrap().1.into()).collect();
        assert!(!expected.is_empty(), "the tests need an ICD loader (Debian: ocl-icd-opencl-dev)");
        let cache = fs::read("/etc/ld.so.cache").unwrap();
        assert_eq!(in_cache(&cache, "libOpenCL.so.1"), Some(expected));
        assert_eq!(in_cache(&cache[..100], "libOpenCL.so.1").unwrap_or_default(), Vec::<PathBuf>::new());
    }
}
