//! The probes. Each group lists its own.

mod callbacks;
mod commands;
mod deletion;
mod events;
mod extensions;
mod handles;
mod leaks;
mod profile;
mod reduced;

use super::rig::{Outcome, Rig};

/// What every group needs.
mod prelude {
    pub(super) use super::{Probe, obligation};
    pub(super) use crate::probes::library::Handle;
    pub(super) use crate::probes::rig::{BYTES, COUNT, Outcome, Rig, host_holds, host_ints};
    pub(super) use crate::probes::watch::{Watch, eventually};
    pub(super) use opencl_sys::*;
    pub(super) use std::ptr::{null, null_mut};
}

pub struct Probe {
    pub id: &'static str,
    /// The section of the OpenCL API specification.
    pub section: &'static str,
    /// What must hold, or for a trait the question that it answers.
    pub expected: &'static str,
    pub test: Test,
}

pub enum Test {
    Obligation(fn(&Rig) -> Outcome),
    /// Something in which drivers may differ.
    Trait(fn(&Rig) -> Outcome<&'static str>),
}

const fn obligation(
    id: &'static str,
    test: fn(&Rig) -> Outcome,
    section: &'static str,
    expected: &'static str,
) -> Probe {
    Probe { id, section, expected, test: Test::Obligation(test) }
}

impl Probe {
    pub fn is_trait(&self) -> bool {
        matches!(self.test, Test::Trait(_))
    }
}

pub fn all() -> impl Iterator<Item = &'static Probe> {
    [
        handles::PROBES,
        deletion::PROBES,
        commands::PROBES,
        events::PROBES,
        callbacks::PROBES,
        extensions::PROBES,
        leaks::PROBES,
        reduced::PROBES,
        profile::PROBES,
    ]
    .into_iter()
    .flatten()
}

pub fn find(id: &str) -> Option<&'static Probe> {
    all().find(|probe| probe.id.eq_ignore_ascii_case(id))
}
