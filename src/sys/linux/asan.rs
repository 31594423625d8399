//! AddressSanitizer's runtime, if the process has it.

use super::redirect::definition;
use std::mem::transmute;
use std::ops::Range;
use std::sync::OnceLock;

type Marker = unsafe extern "C" fn(usize, usize);

#[derive(Clone, Copy)]
pub struct Asan {
    poison: Marker,
    unpoison: Marker,
}

static LISTENER: OnceLock<(fn(usize), unsafe extern "C" fn() -> usize)> = OnceLock::new();

impl Asan {
    /// `on_report` hears of each address that the sanitizer reports, on the thread that touched it.
    pub fn find(on_report: fn(usize)) -> Option<Asan> {
        extern "C" fn reported(_text: usize) {
            if let Some((on_report, address)) = LISTENER.get() {
                // SAFETY: it only reads what the report has stored.
                on_report(unsafe { address() });
            }
        }
        let function = |name| definition(name).map(|definition| definition.address);
        let markers = [function(c"__asan_poison_memory_region")?, function(c"__asan_unpoison_memory_region")?];
        let (address, listen) =
            (function(c"__asan_get_report_address")?, function(c"__asan_set_error_report_callback")?);
        // SAFETY: these are the types of the sanitizer's public interface.
        unsafe {
            let _ = LISTENER.set((on_report, transmute::<usize, unsafe extern "C" fn() -> usize>(address)));
            transmute::<usize, unsafe extern "C" fn(extern "C" fn(usize))>(listen)(reported);
            let [poison, unpoison] = transmute::<[usize; 2], [Marker; 2]>(markers);
            Some(Asan { poison, unpoison })
        }
    }

    /// It leaves out bytes that share an aligned word with a later one which stays usable.
    ///
    /// # Safety
    /// The range is memory of the program.
    pub unsafe fn set_poisoned(self, range: &Range<usize>, is_poisoned: bool) {
        // SAFETY: the caller's promise.
        unsafe { (if is_poisoned { self.poison } else { self.unpoison })(range.start, range.len()) };
    }
}
