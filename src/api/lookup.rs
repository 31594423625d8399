//! Extension functions bypass layers, so the pointers that the application asks for are wrapped.

use super::call::Call;
use super::entry::Entry;
use super::extensions::{self, recorders, recorders_before_0_9_5, update, update_before_0_9_2};
use super::types::Text;
use super::{dispatch, driver};
use crate::graph::Handle;

/// An extension, the version that changed some of its signatures, and those calls before and since.
type Revision = (&'static str, u32, &'static [&'static Entry], &'static [&'static Entry]);

const fn version(major: u32, minor: u32, patch: u32) -> u32 {
    major << 22 | minor << 12 | patch
}

static REVISIONS: [Revision; 2] = [
    ("cl_khr_command_buffer", version(0, 9, 5), recorders_before_0_9_5::ENTRIES, recorders::ENTRIES),
    ("cl_khr_command_buffer_mutable_dispatch", version(0, 9, 2), update_before_0_9_2::ENTRIES, update::ENTRIES),
];

fn named(entries: &[&'static Entry], name: &str) -> Option<&'static Entry> {
    entries.iter().copied().find(|entry| entry.signature.name == name)
}

/// Functions that we do not wrap, and that make no objects.
fn is_harmless(name: &str) -> bool {
    ["clGetSupported", "clLogMessages", "clIcd"].iter().any(|prefix| name.starts_with(prefix))
        || matches!(
            name,
            "clGetICDLoaderInfoOCLICD"
                | "clGetMutableCommandInfoKHR"
                | "clGetImageRequirementsInfoEXT"
                | "clGetDeviceImageInfoQCOM"
                | "clGetDeviceFunctionPointerINTEL"
                | "clGetDeviceGlobalVariablePointerINTEL"
                | "clSetPerfHintQCOM"
                | "clCancelCommandsIMG"
        )
}

impl Call<'_> {
    /// `platform` is 0 for the call that has none.
    pub fn look_up(&mut self, platform: Handle, name: Text) {
        self.plain();
        let target = self.result as usize;
        let Some(text) = name.text().filter(|_| target != 0) else { return };
        let entry = match REVISIONS.iter().find(|(_, _, before, _)| named(before, &text).is_some()) {
            Some(&(extension, changed, before, since)) => {
                let platform =
                    Some(platform).filter(|&platform| platform != 0).or_else(|| driver::platform_with(name, target));
                // No device offers the extension, so nobody can call the function.
                let Some(offered) = platform.and_then(|platform| driver::extension_version(platform, extension)) else {
                    return;
                };
                named(if offered < changed { before } else { since }, &text)
            }
            None => named(extensions::ENTRIES, &text).or_else(|| named(dispatch::ENTRIES, &text)),
        };
        match entry.map(|entry| entry.wrap(target)) {
            Some(Some(wrapper)) => self.result = wrapper as u64,
            Some(None) => {
                self.state.graph.start_adopting();
                self.state.recorder.incomplete(&format!("{text} is not checked: too many drivers offer it"));
            }
            None if is_harmless(&text) => {}
            None => self.state.graph.start_adopting(),
        }
    }
}
