//! The calling thread's Python frames, read from CPython's own structures.
//!
//! The public API needs the GIL, which pyopencl drops for calls that block. But a thread's frames cannot change
//! while it is inside such a call, and they keep their code objects alive, so reading them needs no lock.

use crate::record::{Language, ScriptFrame};
use rustc_hash::FxHashMap;
use std::ffi::{CStr, c_char, c_int};
use std::sync::Arc;

/// Byte offsets in the structures of one version, on 64-bit machines.
struct Layout {
    /// The pointers to follow from a `PyThreadState` to its innermost frame.
    innermost: &'static [usize],
    previous: usize,
    code: usize,
    position: Position,
    /// Where a frame's owner is. From `C_STACK` on, the frame is the interpreter's own.
    owner: Option<usize>,
    /// The characters of an ASCII string, and of any other.
    characters: (usize, usize),
}

enum Position {
    /// An `int` that counts in units of so many bytes.
    Index(usize, c_int),
    /// A pointer to the instruction, inside the code object.
    Pointer(usize),
}

const C_STACK: u8 = 3;

fn layout(minor_version: u32) -> Option<Layout> {
    use Position::{Index, Pointer};
    let (innermost, previous, code, position, owner): (&[usize], _, _, _, _) = match minor_version {
        8 | 9 => (&[24], 24, 32, Index(104, 1), None),
        10 => (&[24], 24, 32, Index(96, 2), None),
        11 => (&[56, 8], 48, 32, Pointer(56), None),
        12 => (&[56, 0], 8, 0, Pointer(56), Some(70)),
        13 => (&[72], 8, 0, Pointer(56), Some(70)),
        14 | 15 => (&[72], 8, 0, Pointer(56), Some(74)),
        _ => return None,
    };
    let characters = if minor_version < 12 { (48, 72) } else { (40, 56) };
    Some(Layout { innermost, previous, code, position, owner, characters })
}

// Offsets that all those versions share.
const OBJECT_TYPE: usize = 8;
const OBJECT_LENGTH: usize = 16;
const BYTES_DATA: usize = 32;
const STRING_STATE: usize = 32;
const TYPE_BASIC_SIZE: usize = 32;
const TYPE_MEMBERS: usize = 240;

/// `PyMemberDef`.
#[repr(C)]
struct Member {
    name: *const c_char,
    kind: c_int,
    offset: usize,
    flags: c_int,
    doc: *const c_char,
}

pub struct Interpreter {
    /// `None` for a version or a build whose structures are not known.
    reader: Option<Reader>,
}

struct Reader {
    layout: Layout,
    code_type: usize,
    // Offsets in a code object, which its type tells.
    file: usize,
    name: usize,
    first_line: usize,
    line_table: usize,
    instructions: usize,
    // None of these needs the GIL.
    own_thread: unsafe extern "C" fn() -> usize,
    running_thread: unsafe extern "C" fn() -> usize,
    is_finalizing: unsafe extern "C" fn() -> c_int,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
}

/// The first of `names` that the process has.
///
/// # Safety
/// `T` is `usize`, or the type of that function.
unsafe fn symbol<T: Copy>(names: &[&CStr]) -> Option<T> {
    // SAFETY: passed on from the caller.
    names.iter().find_map(|name| unsafe { crate::sys::modules::symbol(name) })
}

/// # Safety
/// There is a `T` at that offset of `object`.
unsafe fn field<T: Copy>(object: usize, offset: usize) -> T {
    // SAFETY: passed on from the caller.
    unsafe { ((object + offset) as *const T).read() }
}

impl Interpreter {
    /// `None` if this is not a Python process.
    pub fn find() -> Option<Interpreter> {
        // SAFETY: this is the function's signature. It gives a static string, and works at any time.
        let version =
            unsafe { CStr::from_ptr(symbol::<unsafe extern "C" fn() -> *const c_char>(&[c"Py_GetVersion"])?()) };
        let minor = version.to_str().ok().and_then(|text| text.strip_prefix("3.")?.split('.').next()?.parse().ok());
        Some(Interpreter { reader: minor.and_then(layout).and_then(Reader::new) })
    }
}

/// What a code object says about its lines.
#[derive(Clone, Copy, PartialEq)]
struct Description<Bytes> {
    /// Each with the bytes per character.
    file: (Bytes, u8),
    name: (Bytes, u8),
    first_line: c_int,
    line_table: Bytes,
}

impl<Bytes> Description<Bytes> {
    fn map<'a, T>(&'a self, convert: impl Fn(&'a Bytes) -> T) -> Description<T> {
        let (file, name) = ((convert(&self.file.0), self.file.1), (convert(&self.name.0), self.name.1));
        Description { file, name, first_line: self.first_line, line_table: convert(&self.line_table) }
    }
}

impl Reader {
    fn new(layout: Layout) -> Option<Reader> {
        // SAFETY: the signatures are CPython's. The type objects are static and larger than these offsets, and
        // nothing is followed until the size of `object` has shown that this is a usual 64-bit build.
        unsafe {
            if size_of::<usize>() != 8 || field::<usize>(symbol(&[c"PyBaseObject_Type"])?, TYPE_BASIC_SIZE) != 16 {
                return None;
            }
            let code_type = symbol(&[c"PyCode_Type"])?;
            let members = field::<*const Member>(code_type, TYPE_MEMBERS);
            let member = |name: &CStr| {
                let mut all = (0..).map(|index| &*members.add(index)).take_while(|member| !member.name.is_null());
                all.find(|member| CStr::from_ptr(member.name) == name).map(|member| member.offset)
            };
            Some(Reader {
                layout,
                code_type,
                file: member(c"co_filename")?,
                name: member(c"co_qualname").or_else(|| member(c"co_name"))?,
                first_line: member(c"co_firstlineno")?,
                line_table: member(c"co_linetable").or_else(|| member(c"co_lnotab"))?,
                instructions: field(code_type, TYPE_BASIC_SIZE),
                own_thread: symbol(&[c"PyGILState_GetThisThreadState"])?,
                running_thread: symbol(&[c"PyThreadState_GetUnchecked", c"_PyThreadState_UncheckedGet"])?,
                is_finalizing: symbol(&[c"Py_IsFinalizing", c"_Py_IsFinalizing"])?,
                line_at: symbol(&[c"PyCode_Addr2Line"])?,
            })
        }
    }

    /// The code object and the byte offset in it of each of this thread's frames, innermost first.
    fn frames(&self) -> impl Iterator<Item = (usize, c_int)> {
        let layout = &self.layout;
        // SAFETY: it needs no GIL, and gives NULL on a thread that Python does not know, or after its end.
        let thread = unsafe { (self.own_thread)() };
        // At shutdown the thread with the GIL frees the frames of all others.
        // SAFETY: both only read a word of the runtime.
        let intact = move || unsafe { (self.is_finalizing)() == 0 || (self.running_thread)() == thread };
        let follow = move |object: usize, &offset: &usize| {
            // SAFETY: the object is this thread's state or one of its frames, and the offset is for this version.
            (object != 0 && intact()).then(|| unsafe { field::<usize>(object, offset) }).filter(|&next| next != 0)
        };
        let innermost = layout.innermost.iter().try_fold(thread, follow);
        // SAFETY: as above. A frame holds a reference to its code.
        let describe = move |frame| unsafe {
            if !intact() || layout.owner.is_some_and(|owner| field::<u8>(frame, owner) >= C_STACK) {
                return None;
            }
            // From 3.14 on, the low bits are a tag.
            let code = field::<usize>(frame, layout.code) & !3;
            if code == 0 || field::<usize>(code, OBJECT_TYPE) != self.code_type {
                return None;
            }
            let position = match layout.position {
                Position::Index(offset, unit) => field::<c_int>(frame, offset).wrapping_mul(unit),
                Position::Pointer(offset) => {
                    field::<usize>(frame, offset).wrapping_sub(code + self.instructions) as c_int
                }
            };
            Some((code, position))
        };
        std::iter::successors(innermost, move |&frame| follow(frame, &layout.previous)).filter_map(describe)
    }

    /// # Safety
    /// `code` is a code object that lives for `'a`.
    unsafe fn describe<'a>(&self, code: usize) -> Description<&'a [u8]> {
        // SAFETY: these members are strings and bytes, which never change and which the code object keeps alive.
        unsafe {
            let contents = |object: usize, offset: usize, width: u8| {
                let length = field::<usize>(object, OBJECT_LENGTH) * usize::from(width);
                std::slice::from_raw_parts((object + offset) as *const u8, length)
            };
            let string = |member| {
                let string = field(code, member);
                let state = field::<u8>(string, STRING_STATE);
                let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
                let offset = if is_ascii { self.layout.characters.0 } else { self.layout.characters.1 };
                if is_compact { (contents(string, offset, width), width) } else { (&b"?"[..], 1) }
            };
            Description {
                file: string(self.file),
                name: string(self.name),
                first_line: field(code, self.first_line),
                line_table: contents(field(code, self.line_table), BYTES_DATA, 1),
            }
        }
    }
}

fn decode((bytes, width): (&[u8], u8)) -> String {
    let characters = bytes.chunks_exact(width.max(1).into()).map(|unit| match *unit {
        [a, b] => u16::from_ne_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]),
        _ => unit[0].into(),
    });
    characters.map(|character| char::from_u32(character).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

struct Code {
    /// A copy, because another code object may take this one's address.
    description: Description<Box<[u8]>>,
    numbers: FxHashMap<c_int, u32>,
}

/// Numbers the Python frames that one thread has seen, so that a known one costs no decoding.
#[derive(Default)]
pub struct Lines {
    codes: FxHashMap<usize, Code>,
}

impl Lines {
    /// Appends to `numbers` where the thread's innermost `depth` frames are in `frames`, which gains the new ones.
    pub fn read(
        &mut self,
        python: &Interpreter,
        depth: usize,
        frames: &mut Vec<Arc<ScriptFrame>>,
        numbers: &mut Vec<u32>,
    ) {
        let Some(reader) = &python.reader else { return };
        for (address, position) in reader.frames().take(depth) {
            // SAFETY: a frame of this thread holds the code object.
            let now = unsafe { reader.describe(address) };
            // The interpreter makes up some code of its own, such as what runs after `__init__`.
            if now.first_line == 0 {
                continue;
            }
            let fresh = || Code { description: now.map(|&bytes| bytes.into()), numbers: FxHashMap::default() };
            let code = self.codes.entry(address).or_insert_with(fresh);
            if code.description.map(|bytes| &**bytes) != now {
                *code = fresh();
            }
            numbers.push(*code.numbers.entry(position).or_insert_with(|| {
                // SAFETY: it only reads the code object's line table.
                let line = unsafe { (reader.line_at)(address, position) };
                let line = if line > 0 { line } else { now.first_line } as u32;
                let (function, file) = (decode(now.name), locate(now.file));
                frames.push(Arc::new(ScriptFrame { function, file, line, language: Language::Python }));
                frames.len() as u32 - 1
            }));
        }
    }
}

/// An absolute path, unless the name is no file's, like `<stdin>`.
fn locate(name: (&[u8], u8)) -> String {
    let name = decode(name);
    let path = std::path::absolute(&name).ok().filter(|path| name.starts_with('/') || path.exists());
    path.map_or(name, |path| super::symbols::normalise(&path))
}
