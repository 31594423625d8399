//! Debug information from the servers in `DEBUGINFOD_URLS`, through elfutils' client and into its cache.

use super::file::path_from_bytes;
use libloading::Library;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The client's own limit is 90 seconds for each file, and some distributions set the variable for everybody.
const PATIENCE: Duration = Duration::from_secs(5);

static IS_SILENT: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// When the first byte of the present request is due.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

type Client = *mut c_void;
type Progress = extern "C" fn(Client, c_long, c_long) -> c_int;
type Find = unsafe extern "C" fn(Client, *const c_char, c_int, *mut *mut c_char) -> c_int;

/// `None` also if no server is configured, the client is not installed, or the servers have been silent before.
pub fn fetch(build_id: &str) -> Option<PathBuf> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    super::env::var("DEBUGINFOD_URLS").filter(|urls| !urls.is_empty() && !IS_SILENT.load(Relaxed))?;
    // SAFETY: loading it has no effect on the rest of the process.
    let library = LIBRARY.get_or_init(|| unsafe { Library::new("libdebuginfod.so.1") }.ok()).as_ref()?;
    let build_id = CString::new(build_id).ok()?;
    DEADLINE.set(super::env::var("DEBUGINFOD_TIMEOUT").is_none().then(|| Instant::now() + PATIENCE));
    // SAFETY: the signatures are those of debuginfod.h. A length of 0 says that the id is a C string. On success the
    // descriptor and the path are ours to free.
    unsafe {
        let begin = library.get::<unsafe extern "C" fn() -> Client>(b"debuginfod_begin").ok()?;
        let end = library.get::<unsafe extern "C" fn(Client)>(b"debuginfod_end").ok()?;
        let watch = library.get::<unsafe extern "C" fn(Client, Progress)>(b"debuginfod_set_progressfn").ok()?;
        let find = library.get::<Find>(b"debuginfod_find_debuginfo").ok()?;
        let client = Some(begin()).filter(|client| !client.is_null())?;
        watch(client, should_stop);
        let mut path = std::ptr::null_mut();
        let descriptor = find(client, build_id.as_ptr(), 0, &mut path);
        end(client);
        (descriptor >= 0).then(|| {
            let found = path_from_bytes(CStr::from_ptr(path).to_bytes()).to_owned();
            libc::close(descriptor);
            libc::free(path.cast());
            found
        })
    }
}

extern "C" fn should_stop(_: Client, received: c_long, _: c_long) -> c_int {
    let is_late = received <= 0 && DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline);
    if is_late && !IS_SILENT.swap(true, Relaxed) {
        let advice =
            "clsan: the servers in DEBUGINFOD_URLS do not answer; DEBUGINFOD_TIMEOUT=SECONDS gives them longer";
        let _ = writeln!(std::io::stderr(), "{advice}");
    }
    is_late.into()
}
