//! Reads a record, while it grows too. Whatever is wrong with the file, the entries that it holds come out.

use super::lending::OpenFiles;
use super::{EXTENSION, Entry, FORMAT, Fact, LIVE_EXTENSION, RUN_FOLDER_PREFIX, VERSION, cells, verdicts};
use crate::rules::Bytes;
use crate::sys::file::FileExt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_RECORD_BYTES: u64 = 1 << 30;
const MAX_LINE_BYTES: u64 = 64 << 20;
const MAX_LIVE_BYTES: u64 = 256 << 20;

/// The records in `folder`, with those of runs that have not ended, or the one record that `folder` names.
pub fn find(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if folder.is_file() {
        return Ok(vec![folder.to_owned()]);
    }
    let mut records = entries_of(folder)?;
    // A run may end, and take its folder away, at any moment.
    records.extend(unended_runs(folder).iter().flat_map(|run| entries_of(run).unwrap_or_default()));
    records.retain(|path| is_record(path));
    records.sort();
    Ok(records)
}

pub fn is_record(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

/// The subfolders of runs that are still going, or whose command was killed.
pub fn unended_runs(folder: &Path) -> Vec<PathBuf> {
    let is_of_run = |path: &PathBuf| {
        let random = path.file_name().and_then(|name| name.to_str()?.strip_prefix(RUN_FOLDER_PREFIX));
        let has_only_records = |paths: Vec<PathBuf>| {
            let ours = [EXTENSION, LIVE_EXTENSION, verdicts::EXTENSION];
            paths.iter().all(|path| ours.iter().any(|&extension| path.extension() == Some(extension.as_ref())))
        };
        random.is_some_and(|random| random.len() == 6)
            && path.is_dir()
            && entries_of(path).map_or(true, has_only_records)
    };
    entries_of(folder).unwrap_or_default().into_iter().filter(is_of_run).collect()
}

fn entries_of(folder: &Path) -> io::Result<Vec<PathBuf>> {
    folder.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}

/// It keeps no file open itself, as a run may have thousands of records.
pub struct Reader {
    path: PathBuf,
    open_files: OpenFiles,
    offset: u64,
    lines: u64,
    has_header: bool,
    /// Why the rest of the file is not read.
    refusal: Option<String>,
    first_damage: Option<String>,
    damaged_lines: u64,
}

pub struct Live {
    pub facts: Vec<Fact>,
    pub is_whole: bool,
}

impl Reader {
    pub fn new(path: PathBuf) -> Reader {
        Reader::through(path, OpenFiles::default())
    }

    /// A file that is among `open_files` is read even after somebody has removed it.
    pub fn through(path: PathBuf, open_files: OpenFiles) -> Reader {
        let (refusal, first_damage) = (None, None);
        Reader { path, open_files, offset: 0, lines: 0, has_header: false, refusal, first_damage, damaged_lines: 0 }
    }

    /// For a record that has ended.
    pub fn close_files(&self) {
        self.open_files.close(&self.path);
        self.open_files.close(&self.live_path());
    }

    pub fn exists(&self) -> bool {
        self.length(&self.path).is_ok()
    }

    /// Passes on the entries that the file has gained. Only the `last` read takes a line that has no end yet.
    pub fn read(&mut self, last: bool, take: impl FnMut(Entry)) {
        if self.refusal.is_none() {
            self.refusal = self.read_file(last, take).err();
        }
    }

    /// What was wrong with the file. Ask after the last read.
    pub fn problems(&self) -> Vec<String> {
        let others = match self.damaged_lines {
            0 | 1 => String::new(),
            count => format!("; {count} lines were left out in all"),
        };
        let damage = self.first_damage.as_ref().map(|first| format!("{first}{others}"));
        let empty = (!self.has_header && self.refusal.is_none()).then(|| "is empty".to_owned());
        let overlong = self.length(&self.live_path()).is_ok_and(|length| length > MAX_LIVE_BYTES);
        let overlong = overlong.then(|| format!("has a .live file larger than the limit of {}", Bytes(MAX_LIVE_BYTES)));
        let problems = [damage, self.refusal.clone(), empty, overlong].into_iter().flatten();
        problems.map(|problem| format!("the record {} {problem}", self.path.display())).collect()
    }

    /// The `.live` file, which only a process that missed its exit hook leaves behind.
    pub fn live(&self) -> Option<Live> {
        let path = self.live_path();
        let length = self.length(&path).ok().filter(|&length| length <= MAX_LIVE_BYTES)?;
        let mut bytes = Vec::new();
        self.open(&path, 0).ok()?.take(MAX_LIVE_BYTES).read_to_end(&mut bytes).ok()?;
        // The layer grows the file by whole cells, so any other length has lost some.
        let is_whole = length > 0 && bytes.len().is_multiple_of(cells::CELL_BYTES);
        Some(Live { facts: cells::facts(&bytes).collect(), is_whole })
    }

    fn live_path(&self) -> PathBuf {
        self.path.with_extension(LIVE_EXTENSION)
    }

    /// Opening anything but a regular file could block.
    fn length(&self, path: &Path) -> io::Result<u64> {
        let metadata = self.open_files.get(path).map_or_else(|| path.metadata(), |file| file.metadata())?;
        if metadata.is_file() { Ok(metadata.len()) } else { Err(io::Error::other("it is not a regular file")) }
    }

    fn open(&self, path: &Path, offset: u64) -> io::Result<FileFrom> {
        let file = self.open_files.get(path).map_or_else(|| File::open(path).map(Arc::new), Ok)?;
        Ok(FileFrom { file, offset })
    }

    fn read_file(&mut self, last: bool, take: impl FnMut(Entry)) -> Result<(), String> {
        if self.length(&self.path).map_err(unreadable)? <= self.offset {
            return Ok(());
        }
        let file = self.open(&self.path, self.offset).map_err(unreadable)?;
        self.read_lines(BufReader::new(file), last, take)
    }

    fn read_lines(&mut self, mut input: impl BufRead, last: bool, mut take: impl FnMut(Entry)) -> Result<(), String> {
        let mut line = Vec::new();
        loop {
            line.clear();
            let length = (&mut input).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).map_err(unreadable)? as u64;
            if length > MAX_LINE_BYTES {
                return Err(format!("has a line longer than the limit of {}", Bytes(MAX_LINE_BYTES)));
            }
            if self.offset + length > MAX_RECORD_BYTES {
                return Err(format!("is larger than the limit of {}; the rest was left out", Bytes(MAX_RECORD_BYTES)));
            }
            let whole = line.ends_with(b"\n");
            if length == 0 || !(whole || last) {
                return Ok(());
            }
            self.offset += length;
            self.lines += 1;
            let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if text.is_empty() {
                continue;
            }
            if !self.has_header {
                take(header(text, whole)?);
                self.has_header = true;
                continue;
            }
            match serde_json::from_slice(text) {
                Ok(Entry::Header(_)) => return Err(format!("has a second header in line {}", self.lines)),
                Ok(entry) => take(entry),
                Err(error) => {
                    let what = if whole || !error.is_eof() { "is damaged" } else { "is cut short" };
                    self.first_damage.get_or_insert_with(|| format!("{what} in line {}", self.lines));
                    self.damaged_lines += 1;
                }
            }
        }
    }
}

fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}

/// It has its own position, because a process that has borrowed the file moves the shared one.
struct FileFrom {
    file: Arc<File>,
    offset: u64,
}

impl Read for FileFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&length| self.offset += length as u64)
    }
}

/// Looks at the format and version alone first, because the other fields may differ in a newer one.
fn header(line: &[u8], is_whole: bool) -> Result<Entry, String> {
    const START: &[u8] = b"{\"header\":";
    if line.starts_with(&[0xff, 0xfe]) || line.starts_with(&[0xfe, 0xff]) {
        return Err("was converted to UTF-16; a record must stay UTF-8".to_owned());
    }
    let value = serde_json::from_slice::<serde_json::Value>(line);
    let may_be_header = line.starts_with(START) || !is_whole && START.starts_with(line);
    if may_be_header && value.as_ref().is_err_and(|error| error.is_eof()) {
        return Err("is cut short in line 1".to_owned());
    }
    let value = value.unwrap_or_default();
    if value["header"]["format"] != FORMAT {
        return Err("was not written by clsan: its first line is no clsan header".to_owned());
    }
    match value["header"]["version"].as_u64() {
        Some(version) if version > u64::from(VERSION) => {
            Err(format!("has format version {version}, and this clsan reads up to {VERSION}; use a newer clsan"))
        }
        _ => serde_json::from_value(value).map_err(|error| format!("has a damaged header: {:.200}", error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const RECORD: &str = concat!(
        r#"{"header":{"format":"clsan-record","version":1,"pid":7,"command":["é"],"started_millis":0,"audit_driver":false}}"#,
        "\n{\"incomplete\":\"reason\"}\n{\"fact\":{\"skipped\":{\"count\":3}}}\n\"end\"\n"
    );

    fn read(input: impl BufRead) -> (Vec<Entry>, String) {
        let (mut reader, mut entries) = (Reader::new("r".into()), Vec::new());
        reader.refusal = reader.read_lines(input, true, |entry| entries.push(entry)).err();
        (entries, reader.problems().join("\n"))
    }

    #[test]
    fn a_record_cut_anywhere_yields_its_whole_lines_and_is_never_called_foreign() {
        for length in 0..RECORD.len() - 1 {
            let (entries, problems) = read(&RECORD.as_bytes()[..length]);
            let whole_lines = RECORD.as_bytes()[..=length].iter().filter(|&&byte| byte == b'\n').count();
            assert_eq!(entries.len(), whole_lines, "{length}");
            assert!(problems.is_empty() || problems.contains("cut short") || length == 0, "{length}: {problems}");
        }
    }

    #[test]
    fn a_growing_record_gives_each_entry_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("1.clsan");
        let (mut reader, mut entries) = (Reader::new(path.clone()), Vec::new());
        for length in 0..=RECORD.len() {
            std::fs::write(&path, &RECORD.as_bytes()[..length]).unwrap();
            reader.read(false, |entry| entries.push(entry));
        }
        assert_eq!((entries, reader.problems()), (read(RECORD.as_bytes()).0, vec![]));
    }

    #[test]
    fn other_files_get_a_message_that_names_the_cause() {
        let newer = r#"{"header":{"format":"clsan-record","version":2,"all":"else differs"}}"#;
        assert!(read(newer.as_bytes()).1.contains("format version 2"));
        assert!(read(&b"\x7fELF\n"[..]).1.contains("not written by clsan"));
        assert!(read(RECORD.repeat(2).as_bytes()).1.contains("second header in line 5"));
        assert!(read(BufReader::new(io::repeat(b'x'))).1.contains("limit of 64 MiB"));
    }

    #[test]
    fn files_past_their_limits_are_named() {
        let folder = tempfile::tempdir().unwrap();
        let mut reader = Reader::new(folder.path().join("1.clsan"));
        File::create(reader.live_path()).unwrap().set_len(MAX_LIVE_BYTES + 64).unwrap();
        reader.offset = MAX_RECORD_BYTES - 10;
        reader.refusal = reader.read_lines(RECORD.as_bytes(), true, drop).err();
        let problems = reader.problems();
        assert!(problems[0].contains("is larger than the limit of 1 GiB"), "{problems:?}");
        assert!(problems[1].contains(".live file larger than the limit of 256 MiB") && reader.live().is_none());
    }

    #[test]
    fn line_ends_blank_lines_and_a_byte_order_mark_do_not_matter() {
        let windows = format!("\u{feff}{}", RECORD.replace('\n', "\r\n\r\n"));
        assert_eq!(read(windows.as_bytes()), read(RECORD.as_bytes()));
    }

    proptest! {
        #[test]
        fn a_damaged_line_is_named_and_costs_no_other(junk in prop::collection::vec(11..=255u8, 0..40)) {
            let (header, rest) = RECORD.split_once('\n').unwrap();
            let (entries, problems) = read(&[header.as_bytes(), b"\n}", &junk, b"\n", rest.as_bytes()].concat()[..]);
            prop_assert_eq!(entries, read(RECORD.as_bytes()).0);
            prop_assert_eq!(problems, "the record r is damaged in line 2");
        }

        #[test]
        fn a_changed_byte_loses_nothing_in_silence(at in 0..RECORD.len(), byte: u8) {
            let mut bytes = RECORD.as_bytes().to_vec();
            bytes[at] = byte;
            let (entries, problems) = read(&bytes[..]);
            prop_assert!(entries.len() == 4 || !problems.is_empty());
        }
    }
}
