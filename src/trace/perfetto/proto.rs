//! Protobuf encoding, and the numbers of the fields of Perfetto's messages.

use crate::rules::Name;

pub mod packet {
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE: u32 = 10;
    pub const EVENT: u32 = 11;
    pub const INTERNED: u32 = 12;
    pub const FLAGS: u32 = 13;
    pub const CLOCK: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK: u32 = 60;
    pub const FLAG_STATE_CLEARED: u64 = 1;
}

pub mod clock {
    pub const ID: u32 = 1;
    pub const TIMESTAMP: u32 = 2;
    pub const IS_INCREMENTAL: u32 = 3;
    pub const IN_SNAPSHOT: u32 = 1;
    pub const ID_BOOTTIME: u64 = 6;
    /// The first id that a sequence may define for itself.
    pub const ID_DELTAS: u64 = 64;
}

pub mod event {
    pub const CATEGORY: u32 = 3;
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_ID: u32 = 10;
    pub const TRACK: u32 = 11;
    pub const EXTRA_COUNTER_VALUE: u32 = 12;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const EXTRA_COUNTER_TRACK: u32 = 31;
    pub const FLOW: u32 = 47;
    pub const FLOW_END: u32 = 48;
}

#[derive(Clone, Copy)]
pub enum EventType {
    Begin = 1,
    End = 2,
    Instant = 3,
    Counter = 4,
}

pub mod annotation {
    pub const NAME_ID: u32 = 1;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const TEXT: u32 = 6;
    pub const POINTER: u32 = 7;
    pub const TEXT_ID: u32 = 17;
}

pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const ANNOTATION_TEXTS: u32 = 29;
    pub const ID: u32 = 1;
    pub const TEXT: u32 = 2;
}

pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
    pub const COUNTER_UNIT: u32 = 3;
    pub const UNIT_COUNT: u64 = 2;
    pub const UNIT_BYTES: u64 = 3;
}

/// Longer texts are cut, so that every packet has a known greatest size.
pub const LONGEST_TEXT: usize = 1024;

/// Writes fields into a buffer that the caller has made large enough. Everything is inlined, so that tags
/// are constants and the position stays in a register.
pub struct Encoder<'a> {
    buffer: &'a mut [u8],
    at: usize,
}

/// A nested message or a text whose length is not yet known.
#[must_use]
pub struct Open(usize);

impl<'a> Encoder<'a> {
    #[inline(always)]
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Encoder { buffer, at: 0 }
    }

    #[inline(always)]
    pub fn written(&self) -> &[u8] {
        &self.buffer[..self.at]
    }

    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.buffer[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }

    #[inline(always)]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.raw(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.raw(&[value as u8]);
    }

    #[inline(always)]
    pub fn number(&mut self, field: u32, value: u64) {
        self.varint(u64::from(field << 3));
        self.varint(value);
    }

    #[inline(always)]
    pub fn fixed(&mut self, field: u32, value: u64) {
        self.varint(u64::from(field << 3 | 1));
        self.raw(&value.to_le_bytes());
    }

    #[inline(always)]
    pub fn open(&mut self, field: u32) -> Open {
        self.varint(u64::from(field << 3 | 2));
        self.at += 1;
        Open(self.at)
    }

    #[inline(always)]
    pub fn close(&mut self, Open(start): Open) {
        match self.at - start {
            length @ ..0x80 => self.buffer[start - 1] = length as u8,
            length => self.at += widen_length(self.buffer, start, length),
        }
    }

    #[inline(always)]
    pub fn text(&mut self, field: u32, text: &str) {
        let open = self.open(field);
        if text.len() <= LONGEST_TEXT {
            self.raw(text.as_bytes());
        } else {
            let end = (0..=LONGEST_TEXT - 3).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
            self.raw(&text.as_bytes()[..end]);
            self.raw(b"...");
        }
        self.close(open);
    }

    /// Part of an open text, as `name` is.
    #[inline(always)]
    pub fn decimal(&mut self, mut value: u64) {
        let digits = value.checked_ilog10().unwrap_or(0) as usize + 1;
        for digit in self.buffer[self.at..][..digits].iter_mut().rev() {
            *digit = b'0' + (value % 10) as u8;
            value /= 10;
        }
        self.at += digits;
    }

    #[inline(always)]
    pub fn name(&mut self, name: Name) {
        let (prefix, length) = &NAME_PREFIXES[name.kind as usize];
        self.raw(prefix);
        self.at -= prefix.len() - length;
        self.decimal(name.serial);
    }
}

/// "buffer#" and its length, padded because a copy of fixed size needs no call.
static NAME_PREFIXES: [([u8; 16], usize); crate::rules::Kind::ALL.len()] = {
    let mut prefixes = [([b'#'; 16], 0); crate::rules::Kind::ALL.len()];
    let mut kind = 0;
    while kind < prefixes.len() {
        let id = crate::rules::Kind::ALL[kind].id().as_bytes();
        prefixes[kind].0.split_at_mut(id.len()).0.copy_from_slice(id);
        prefixes[kind].1 = id.len() + 1;
        kind += 1;
    }
    prefixes
};

/// Moves a message up to make room for a length of several bytes, and returns by how much.
#[cold]
fn widen_length(buffer: &mut [u8], start: usize, length: usize) -> usize {
    let extra = length.ilog2() as usize / 7;
    buffer.copy_within(start..start + length, start + extra);
    Encoder::new(&mut buffer[start - 1..]).varint(length as u64);
    extra
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_take_as_many_bytes_as_they_need() {
        for (length, prefix) in
            [(0, &[0][..]), (127, &[127]), (128, &[0x80, 1]), (16383, &[0xff, 127]), (16384, &[0x80, 0x80, 1])]
        {
            let (body, mut buffer): (Vec<u8>, _) = ((0..length).map(|byte| byte as u8).collect(), vec![0; 20_000]);
            let mut out = Encoder::new(&mut buffer);
            let open = out.open(1);
            out.raw(&body);
            out.close(open);
            assert_eq!(out.written(), [&[0x0a], prefix, &body].concat());
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let mut buffer = [0; 2 * LONGEST_TEXT];
        let mut out = Encoder::new(&mut buffer);
        out.text(1, &"é".repeat(LONGEST_TEXT));
        assert_eq!(str::from_utf8(&out.written()[3..]), Ok(&*format!("{}...", "é".repeat(510))));
    }
}
