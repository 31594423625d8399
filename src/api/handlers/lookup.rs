//! Extension functions bypass layers, so the pointers that the application asks for are wrapped.

use crate::api::call::Call;
use crate::api::entry::Entry;
use crate::api::extensions::{self, recorders, recorders_before_0_9_5, update, update_before_0_9_2};
use crate::api::types::Text;
use crate::api::{dispatch, driver, unknown};
use crate::graph::{Class, Handle};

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

/// `version_of` gives the version of an extension, on which a signature may depend.
pub fn row_for(name: &str, version_of: impl FnOnce(&str) -> Option<u32>) -> Option<&'static Entry> {
    match REVISIONS.iter().find(|(_, _, before, _)| named(before, name).is_some()) {
        Some(&(extension, changed, before, since)) => {
            named(if version_of(extension)? < changed { before } else { since }, name)
        }
        None => named(extensions::ENTRIES, name).or_else(|| named(dispatch::ENTRIES, name)),
    }
}

/// Whether a function without a row leaves every object and command as it is: it is a query, or serves loaders or tools.
pub fn is_harmless(name: &str) -> bool {
    ["clGet", "clLogMessages", "clIcd", "clInitLayer", "clDeinitLayer"].iter().any(|prefix| name.starts_with(prefix))
        || name.contains("Tracing") && name.ends_with("INTEL")
}

impl Call<'_> {
    /// `platform` is 0 for the call that has none.
    pub fn look_up(&mut self, platform: Handle, name: Text) {
        self.plain();
        let target = self.result as usize;
        let (Some(c_name), Some(name), true) = (name.get(), name.text(), target != 0) else { return };
        let entry = row_for(&name, |extension| {
            let platform = self.if_owned(platform, Class::Platform).or_else(|| driver::platform_with(c_name, target));
            driver::extension_version(platform?, extension)
        });
        if entry.is_none() && is_harmless(&name) {
            return;
        }
        let state = self.state;
        let wrapper = self.graph(|graph, _| {
            let wrapper = entry.map_or_else(|| unknown::wrap(&name, target), |entry| entry.wrap(target));
            if wrapper.is_none() {
                graph.allow_anything_unseen();
                let reason = if entry.is_some() {
                    "too many drivers offer it"
                } else {
                    "too many unknown functions were looked up"
                };
                state.recorder.incomplete(&format!("{name} is not checked: {reason}"));
            }
            wrapper
        });
        self.result = wrapper.unwrap_or(target) as u64;
    }
}
