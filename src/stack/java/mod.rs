//! The calling thread's Java frames.

mod jvmti;

use super::symbols::normalise;
use crate::record::{Language, ScriptFrame};
use jvmti::{Description, Jvm, Library, Position};
use rustc_hash::FxHashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

/// Where builds keep their sources, from the folder in which they run tests.
const SOURCE_FOLDERS: [&str; 8] = [
    "src/main/java",
    "src/test/java",
    "src/main/kotlin",
    "src/test/kotlin",
    "src/main/scala",
    "src/test/scala",
    "src",
    ".",
];

pub struct Runtime {
    library: Library,
    /// Only a thread of the JVM can connect, and the first call may come from another.
    jvm: OnceLock<Jvm>,
}

impl Runtime {
    /// `None` if this process has no JVM.
    pub fn find() -> Option<Runtime> {
        Library::find().map(|library| Runtime { library, jvm: OnceLock::new() })
    }

    fn jvm(&self) -> Option<&Jvm> {
        // Connecting may wait for the JVM's other threads, so none of them must wait for it.
        self.jvm.get().or_else(|| self.library.connect().map(|jvm| self.jvm.get_or_init(|| jvm)))
    }
}

/// Numbers the Java frames that one thread has seen, so that a known one costs one look-up.
#[derive(Default)]
pub struct Lines {
    stack: Vec<Position>,
    numbers: FxHashMap<Position, u32>,
}

impl Lines {
    /// Appends to `numbers` where the thread's innermost `depth` frames are in `frames`, which gains the new ones.
    pub fn read(&mut self, java: &Runtime, depth: usize, frames: &mut Vec<Arc<ScriptFrame>>, numbers: &mut Vec<u32>) {
        let Some(thread) = java.jvm().and_then(Jvm::current_thread) else { return };
        thread.read_stack(depth.try_into().unwrap_or(u16::MAX), &mut self.stack);
        for &position in &self.stack {
            let known = self.numbers.get(&position).copied();
            numbers.extend(known.or_else(|| {
                frames.push(Arc::new(frame(thread.describe(position)?)));
                self.numbers.insert(position, frames.len() as u32 - 1);
                Some(frames.len() as u32 - 1)
            }));
        }
    }
}

fn frame(Description { class, method, file, line }: Description) -> ScriptFrame {
    let class = stable_name(class.strip_prefix('L').unwrap_or(&class).trim_end_matches(';'));
    let package = Path::new(class).parent().unwrap_or(Path::new(""));
    ScriptFrame {
        function: format!("{}.{method}", class.replace('/', ".")),
        file: file.map(|file| locate(&package.join(file))).unwrap_or_default(),
        line: line.unwrap_or(0),
        language: Language::Java,
    }
}

/// Without the numbers and addresses that generated classes get anew in each run.
fn stable_name(class: &str) -> &str {
    let class = class.split('.').next().unwrap_or(class);
    let marks = ["$$Lambda", "$Proxy", "/GeneratedMethodAccessor", "/GeneratedConstructorAccessor"];
    let end = marks.iter().find_map(|mark| Some(class.find(mark)? + mark.len()));
    &class[..end.unwrap_or(class.len())]
}

/// A class knows only its package and the name of its file.
fn locate(in_package: &Path) -> String {
    let mut candidates = SOURCE_FOLDERS.iter().map(|folder| Path::new(folder).join(in_package));
    let found = candidates.find(|path| path.is_file()).and_then(|path| std::path::absolute(path).ok());
    normalise(found.as_deref().unwrap_or(in_package))
}
