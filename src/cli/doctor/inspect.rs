//! The child process in which `clsan doctor` opens a library, which may crash or hang.

use crate::cli::terminal::shown;
use libloading::Library;
use opencl_sys::{
    CL_PLATFORM_NAME, CL_PLATFORM_VERSION, CL_SUCCESS, cl_int, cl_platform_id, cl_platform_info, cl_uint,
};
use serde::{Deserialize, Serialize};
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::ptr::null_mut;

#[derive(clap::Args)]
pub struct Arguments {
    library: PathBuf,
    /// The file for the answer, as drivers print on stdout
    answer: PathBuf,
    /// The library is a loader: list its platforms
    #[arg(long)]
    platforms: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Platforms(Vec<String>),
    Failure(String),
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    // SAFETY: running the library's code is what this process is for.
    let answer = unsafe { Library::new(&arguments.library) }.and_then(|library| {
        let library = ManuallyDrop::new(library);
        if arguments.platforms { platforms(&library) } else { Ok(Vec::new()) }
    });
    let answer = answer.map_or_else(|error| Answer::Failure(shown(error.to_string())), Answer::Platforms);
    let answer = serde_json::to_vec(&answer).map_err(|error| error.to_string())?;
    std::fs::write(&arguments.answer, answer).map_err(|error| error.to_string())?;
    Ok(0)
}

fn platforms(loader: &Library) -> Result<Vec<String>, libloading::Error> {
    type List = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;
    type Query = unsafe extern "C" fn(cl_platform_id, cl_platform_info, usize, *mut c_void, *mut usize) -> cl_int;
    // SAFETY: the types are those of the OpenCL headers, and each buffer comes with its size.
    unsafe {
        let (list, query) = (loader.get::<List>(b"clGetPlatformIDs")?, loader.get::<Query>(b"clGetPlatformInfo")?);
        let mut count = 0;
        list(0, null_mut(), &mut count);
        let mut platforms = vec![null_mut(); count as usize];
        if count == 0 || list(count, platforms.as_mut_ptr(), null_mut()) != CL_SUCCESS {
            return Ok(Vec::new());
        }
        let text = |platform, name| {
            let mut bytes = [0_u8; 1024];
            query(platform, name, bytes.len() - 1, bytes.as_mut_ptr().cast(), null_mut());
            shown(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().trim())
        };
        Ok(platforms
            .iter()
            .map(|&it| format!("{}, {}", text(it, CL_PLATFORM_NAME), text(it, CL_PLATFORM_VERSION)))
            .collect())
    }
}
