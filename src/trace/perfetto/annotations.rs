//! The arguments of events.

use super::proto::{Digits, Encoder, annotation, event};
use crate::rules::Name;
use crate::trace::names::Constant;
use crate::trace::{Value, Vocabulary};
use rustc_hash::FxHashMap;
use std::num::NonZeroU64;

const MOST_CONSTANTS: usize = 4096;
/// `CL_SUCCESS` is the first constant that is interned.
const SUCCESS_ID: u64 = 1;
const LONGEST_LIST: usize = 24;

/// The constants whose names a sequence has interned.
#[derive(Default)]
pub struct Constants {
    ids: FxHashMap<(Vocabulary, u64), u64>,
    /// The value and the id that each vocabulary last had.
    latest: [Option<(u64, NonZeroU64)>; 16],
    /// One that should be interned once the packet being written is complete.
    pub missed: Option<(Vocabulary, u64)>,
}

impl Constants {
    pub fn add(&mut self, vocabulary: Vocabulary, value: u64) -> u64 {
        let id = self.ids.len() as u64 + 1;
        self.ids.insert((vocabulary, value), id);
        self.missed = None;
        id
    }

    #[cold]
    #[inline(never)]
    fn look_up(&mut self, vocabulary: Vocabulary, value: u64) -> Option<u64> {
        let id = self.ids.get(&(vocabulary, value)).copied();
        if id.is_none() && self.ids.len() < MOST_CONSTANTS {
            self.missed = Some((vocabulary, value));
        }
        self.latest[vocabulary as usize] = id.and_then(NonZeroU64::new).map(|id| (value, id));
        id
    }

    #[inline(always)]
    pub fn annotate_status(&mut self, out: &mut Encoder, key: u64, status: i32) {
        match status {
            0 => annotate_by_id(out, key, SUCCESS_ID),
            _ => self.annotate(out, key, &Value::status(status)),
        }
    }

    /// As `annotate`, but shorter for a constant that was seen before.
    #[inline(always)]
    pub fn annotate(&mut self, out: &mut Encoder, key: u64, value: &Value) {
        let id = match *value {
            Value::Named(vocabulary, value) => match self.latest[vocabulary as usize] {
                Some((latest, id)) if latest == value => Some(id.get()),
                _ => self.look_up(vocabulary, value),
            },
            _ => None,
        };
        match id {
            Some(id) => annotate_by_id(out, key, id),
            None => annotate(out, key, value),
        }
    }
}

#[inline(always)]
fn annotate_by_id(out: &mut Encoder, key: u64, text: u64) {
    let open = out.open(event::ANNOTATION);
    out.number_in::<1>(annotation::NAME_ID, key);
    out.number_in::<1>(annotation::TEXT_ID, text);
    out.close_short(open);
}

#[inline(always)]
pub fn annotate_name(out: &mut Encoder, key: u64, name: Name, serial: Digits) {
    let open = out.open(event::ANNOTATION);
    out.number_in::<1>(annotation::NAME_ID, key);
    let text = out.open(annotation::TEXT);
    out.name_with(name, serial);
    out.close_short(text);
    out.close_short(open);
}

/// Adds an argument to the open event. It takes little more than `LONGEST_TEXT` bytes at most.
#[inline(always)]
pub fn annotate(out: &mut Encoder, key: u64, value: &Value) {
    if let Value::Object(name) = *value {
        return annotate_name(out, key, name, Digits::of(name.serial));
    }
    let open = out.open(event::ANNOTATION);
    out.number_in::<1>(annotation::NAME_ID, key);
    match *value {
        Value::Object(_) => {}
        Value::Objects(names) => out.apart(|out| list(out, names, |out, name: Name| out.name(name))),
        Value::Numbers(numbers) => out.apart(|out| list(out, numbers, |out, number| out.decimal(number as u64))),
        Value::Address(address) => out.number(annotation::POINTER, address as u64),
        Value::Number(number) => out.number(annotation::UNSIGNED, number),
        Value::Signed(number) => out.number(annotation::SIGNED, number as u64),
        Value::Text(text) => out.text(annotation::TEXT, text),
        Value::Named(vocabulary, value) => out.apart(|out| spell(out, Constant(vocabulary, value))),
    }
    match value {
        Value::Address(_) | Value::Number(_) | Value::Signed(_) => out.close_short(open),
        _ => out.close(open),
    }
}

#[cold]
fn spell(out: &mut Encoder, constant: Constant) {
    out.text(annotation::TEXT, &constant.to_string());
}

#[inline(never)]
fn list<T: Copy>(out: &mut Encoder, items: &[T], write: impl Fn(&mut Encoder, T)) {
    let text = out.open(annotation::TEXT);
    out.raw(b"[");
    for (index, &item) in items.iter().take(LONGEST_LIST).enumerate() {
        if index > 0 {
            out.raw(b", ");
        }
        write(out, item);
    }
    out.raw(if items.len() > LONGEST_LIST { b", ...]" } else { b"]" });
    out.close(text);
}
