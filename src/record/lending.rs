//! How a process gets its record from `clsan run`.
//!
//! The command creates the files and keeps them open, so it can read a record that somebody has removed. A process
//! for which the path does not work, as it has another user or another `/tmp`, borrows the open file for each write.

use crate::sys::lending;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Write};
use std::path::Path;

const WORD_BYTES: usize = 16;
const MAX_REQUEST_BYTES: usize = 4200;

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Request {
    Create = b'c',
    Open = b'o',
}

/// The option `command_socket`: three random words. Any user can see the socket's name, so a request starts with the
/// second word and an answer with the third.
#[derive(Clone, Copy)]
struct Address<'a> {
    name: &'a str,
    of_request: &'a [u8],
    of_answer: &'a [u8],
}

impl Address<'_> {
    fn parse(text: &str) -> Option<Address<'_>> {
        let (name, words) = text.split_at_checked(text.len().checked_sub(2 * WORD_BYTES)?)?;
        let (of_request, of_answer) = words.as_bytes().split_at(WORD_BYTES);
        Some(Address { name, of_request, of_answer })
    }
}

/// The part of the option `command_socket` that is no secret.
pub fn public_name(socket: &str) -> Option<&str> {
    Address::parse(socket).map(|address| address.name)
}

/// Asks the command for a file. It is `None` if `path` is not in the command's folder. This does not allocate.
pub fn borrow(socket: &str, request: Request, path: &Path) -> io::Result<Option<File>> {
    let address = Address::parse(socket).ok_or(ErrorKind::InvalidInput)?;
    let mut message = Cursor::new([0; MAX_REQUEST_BYTES]);
    for part in [address.of_request, &[request as u8], path.as_os_str().as_encoded_bytes()] {
        message.write_all(part)?;
    }
    let mut answer = [0; WORD_BYTES + 1];
    let file = lending::borrow(address.name, &message.get_ref()[..message.position() as usize], &mut answer)?;
    match answer {
        [word @ .., _] if word != address.of_answer => Err(ErrorKind::ConnectionRefused.into()),
        [.., 0] => Ok(file),
        [.., error] => Err(io::Error::from_raw_os_error(error.into())),
    }
}

#[cfg(feature = "cli")]
pub use command::{Keeper, OpenFiles};

#[cfg(feature = "cli")]
mod command {
    use super::{Address, MAX_REQUEST_BYTES, Request, WORD_BYTES};
    use crate::record::read::is_record;
    use crate::record::write::options_for;
    use crate::sys::file::{options_without_blocking, path_from_bytes};
    use crate::sys::lending::Lender;
    use crate::sys::supervise::Registrar;
    use crate::sys::supervise::files::{has_descriptors_to_spare, restore_private_folder};
    use std::collections::HashMap;
    use std::fs::File;
    use std::hash::{BuildHasher, RandomState};
    use std::io;
    use std::path::{Path, PathBuf};
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
    use std::thread::JoinHandle;

    /// Every file that the command has created for a run, and the open file for as long as it is needed.
    #[derive(Clone, Default)]
    pub struct OpenFiles(Arc<Mutex<HashMap<PathBuf, Option<Arc<File>>>>>);

    impl OpenFiles {
        fn lock(&self) -> MutexGuard<'_, HashMap<PathBuf, Option<Arc<File>>>> {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }

        pub fn paths(&self) -> Vec<PathBuf> {
            self.lock().keys().cloned().collect()
        }

        pub fn get(&self, path: &Path) -> Option<Arc<File>> {
            self.lock().get(path)?.clone()
        }

        /// The open file, or else the one of that name.
        pub fn open(&self, path: &Path) -> io::Result<Arc<File>> {
            self.get(path).map_or_else(|| options_for(path).open(path).map(Arc::new), Ok)
        }

        /// Of a file that is there already, if it can be opened and descriptors are not short.
        pub fn of(path: &Path) -> OpenFiles {
            let file = options_without_blocking().read(true).open(path).ok().filter(has_descriptors_to_spare);
            OpenFiles(Arc::new(Mutex::new(HashMap::from([(path.to_owned(), file.map(Arc::new))]))))
        }

        pub fn close(&self, path: &Path) {
            if let Some(file) = self.lock().get_mut(path) {
                *file = None;
            }
        }
    }

    /// Serves the processes of a run from a thread of its own, until it is dropped.
    pub struct Keeper {
        server: Arc<Server>,
        thread: Option<JoinHandle<()>>,
    }

    struct Server {
        lender: Lender,
        socket: String,
        folder: PathBuf,
        files: OpenFiles,
        is_closed: AtomicBool,
    }

    impl Keeper {
        /// `folder` is absolute.
        pub fn bind(folder: &Path) -> io::Result<Keeper> {
            // The standard hasher's key comes from the system's source of randomness.
            let [name, of_request, of_answer] = [0, 1, 2].map(|word| RandomState::new().hash_one(word));
            let name = format!("clsan-{name:016x}");
            let server = Arc::new(Server {
                lender: Lender::bind(&name)?,
                socket: format!("{name}{of_request:016x}{of_answer:016x}"),
                folder: folder.to_owned(),
                files: OpenFiles::default(),
                is_closed: AtomicBool::new(false),
            });
            Ok(Keeper { thread: None, server })
        }

        /// Call it once the program has started: a first thread changes signal dispositions that it would inherit.
        pub fn serve(&mut self, registrar: Registrar) {
            let server = self.server.clone();
            self.thread = Some(std::thread::spawn(move || server.serve(&registrar)));
        }

        /// The value for the option `command_socket`.
        pub fn socket(&self) -> &str {
            &self.server.socket
        }

        pub fn files(&self) -> OpenFiles {
            self.server.files.clone()
        }
    }

    impl Drop for Keeper {
        fn drop(&mut self) {
            self.server.is_closed.store(true, SeqCst);
            self.server.lender.close();
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }

    impl Server {
        fn serve(&self, registrar: &Registrar) {
            let address = Address::parse(&self.socket).expect("it has three words");
            let mut buffer = [0; MAX_REQUEST_BYTES];
            while !self.is_closed.load(SeqCst) {
                let Ok((length, borrower)) = self.lender.receive(&mut buffer) else { continue };
                let Some([request, path @ ..]) = buffer[..length].strip_prefix(address.of_request) else { continue };
                let (creates, path) = (*request == Request::Create as u8, path_from_bytes(path));
                let outcome = self.lend(creates, path);
                if creates && is_record(path) && matches!(outcome, Ok(Some(_))) {
                    registrar.register(borrower.pid, path);
                }
                let mut answer = [0; WORD_BYTES + 1];
                answer[..WORD_BYTES].copy_from_slice(address.of_answer);
                if let Err(error) = &outcome {
                    answer[WORD_BYTES] = error.raw_os_error().unwrap_or(1) as u8;
                }
                self.lender.answer(&borrower, &answer, outcome.ok().flatten().as_deref());
            }
        }

        fn lend(&self, creates: bool, path: &Path) -> io::Result<Option<Arc<File>>> {
            if path.parent() != Some(&self.folder) || path.file_name().is_none() {
                return Ok(None);
            }
            if !creates {
                return self.files.open(path).map(Some);
            }
            // Locked until the file is listed. A record that cannot be made is listed too, and so is missed later.
            let mut files = self.files.lock();
            let listed = files.entry(path.to_owned()).or_default();
            if !self.folder.exists() {
                restore_private_folder(&self.folder)?;
            }
            let file = Arc::new(options_for(path).create_new(true).open(path)?);
            *listed = has_descriptors_to_spare(&file).then(|| file.clone());
            Ok(Some(file))
        }
    }
}
