//! Runs a command in a pseudo-terminal, and keeps the screen that its output would give.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

/// Only a broken run waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Terminal {
    pub child: Child,
    keyboard: File,
    chunks: Receiver<Vec<u8>>,
    output: Vec<u8>,
    size: (usize, usize),
}

impl Terminal {
    pub fn start(mut command: Command, columns: u16, rows: u16) -> Terminal {
        let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
        // SAFETY: both descriptors are new and checked, and each request gets the argument that it takes.
        let (ours, its) = unsafe {
            let ours = libc::posix_openpt(flags);
            assert!(ours >= 0 && libc::unlockpt(ours) == 0 && libc::ioctl(ours, libc::TIOCSWINSZ, &size) == 0);
            let its = libc::ioctl(ours, libc::TIOCGPTPEER, flags);
            assert!(its >= 0);
            (File::from_raw_fd(ours), File::from_raw_fd(its))
        };
        command.stdin(its.try_clone().unwrap()).stdout(its.try_clone().unwrap()).stderr(its).env("TERM", "xterm");
        // SAFETY: these two system calls may be made after a fork.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let child = command.spawn().unwrap();
        let ((send, chunks), mut screen) = (channel(), ours.try_clone().unwrap());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut bytes) {
                let _ = send.send(bytes[..length].to_vec());
            }
        });
        Terminal { child, keyboard: ours, chunks, output: Vec::new(), size: (columns.into(), rows.into()) }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Returns the first screen that is as wanted.
    #[track_caller]
    pub fn wait_for(&mut self, is_wanted: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let screen = self.screen();
            if is_wanted(&screen) {
                return screen;
            }
            let left = deadline.checked_duration_since(Instant::now());
            let Some(chunk) = left.and_then(|left| self.chunks.recv_timeout(left).ok()) else {
                panic!("the screen stays at\n{screen}");
            };
            self.output.extend(chunk);
        }
    }

    /// Waits for the end, and checks that the command has put the terminal back as it found it.
    #[track_caller]
    pub fn finish(mut self) -> ExitStatus {
        while let Ok(chunk) = self.chunks.recv_timeout(PATIENCE) {
            self.output.extend(chunk);
        }
        let output = String::from_utf8_lossy(&self.output);
        assert!(output.rfind("\x1b[?1049l") > output.rfind("\x1b[?1049h"), "it stays on the alternate screen");
        assert!(output.rfind("\x1b[?25h") > output.rfind("\x1b[?25l"), "the cursor stays hidden");
        // SAFETY: all zeros is a valid `termios`, which the call fills.
        let mut modes: libc::termios = unsafe { std::mem::zeroed() };
        // SAFETY: the descriptor is open.
        assert_eq!(unsafe { libc::tcgetattr(self.keyboard.as_raw_fd(), &mut modes) }, 0);
        assert_ne!(modes.c_lflag & libc::ECHO, 0, "echo stays off");
        self.child.wait().unwrap()
    }

    /// Knows cursor movement and clearing, and skips other control sequences. A frame ends by hiding the cursor,
    /// and one that is not yet whole is left out.
    fn screen(&self) -> String {
        let output = String::from_utf8_lossy(&self.output);
        let whole_frames = &output[..output.rfind("\x1b[?25l").unwrap_or(0)];
        let blank = vec![vec![' '; self.size.0]; self.size.1];
        let (mut cells, mut row, mut column) = (blank.clone(), 0, 0);
        for piece in whole_frames.split("\x1b[").skip(1) {
            let (numbers, rest) = piece.split_at(piece.find(|c: char| c.is_ascii_alphabetic()).unwrap());
            match (&rest[..1], numbers.split_once(';')) {
                ("H", Some((y, x))) => {
                    (row, column) = (y.parse::<usize>().unwrap() - 1, x.parse::<usize>().unwrap() - 1)
                }
                ("J", _) => cells.clone_from(&blank),
                _ => {}
            }
            for character in rest[1..].chars() {
                assert!(!character.is_control(), "{character:?} was sent to the terminal");
                cells[row][column] = character;
                column += 1;
            }
        }
        cells.iter().map(|line| line.iter().collect::<String>().trim_end().to_owned() + "\n").collect()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
