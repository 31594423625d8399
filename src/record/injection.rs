//! What a process records under the option `inject`.

use super::{Module, Site, Tally};
use crate::rules::{Kind, SiteId};
use serde::{Deserialize, Serialize};
use std::hash::{DefaultHasher, Hash, Hasher};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Injection {
    /// The first call from a stack, if it is one that can be made to fail.
    CanFail {
        site: SiteId,
        id: String,
    },
    Failed(Failure),
    /// Only after a failure.
    Exited(Exit),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub site: SiteId,
    /// What the call is about.
    pub kind: Kind,
    /// The name of the error code, or `NULL` for a call that has none.
    pub error: String,
    pub owned: Vec<Tally>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exit {
    /// The stack under `exit`.
    pub site: SiteId,
    pub status: u8,
    pub owned: Vec<Tally>,
}

/// Names a call stack in every run of one build of a program, wherever its files lie and are loaded.
pub fn id_of(site: &Site, module: impl Fn(u32) -> Module) -> String {
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    // An interpreter reaches one line of a script in ways that change as it warms up.
    let is_interpreter = |name: &str| ["python", "libpython", "libjvm"].iter().any(|start| name.starts_with(start));
    let mut hasher = DefaultHasher::new();
    let frames = site.frames.iter().map(|&(id, address)| (file_name(&module(id).path), address));
    frames.take_while(|(name, _)| site.script.is_empty() || !is_interpreter(name)).for_each(|it| it.hash(&mut hasher));
    site.script.iter().for_each(|frame| (file_name(&frame.file), &frame.function, frame.line).hash(&mut hasher));
    format!("{}@{:012x}", site.call, hasher.finish() >> 16)
}
