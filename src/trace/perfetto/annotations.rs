//! The arguments of events.

use super::encoder::Encoder;
use super::fields::{annotation, event};
use crate::trace::event::Value;
use crate::trace::names::Constant;

const LONGEST_LIST: usize = 24;

/// Adds an argument to the open event. It takes little more than `LONGEST_TEXT` bytes at most.
pub fn annotate(out: &mut Encoder, key: u64, value: &Value) {
    out.nested(event::ANNOTATION, |out| {
        out.number(annotation::NAME_ID, key);
        match *value {
            Value::Object(name) => out.nested(annotation::TEXT, |out| out.name(name)),
            Value::Objects(ref names) => list(out, names, |out, name| out.name(name)),
            Value::Numbers(numbers) => list(out, numbers, |out, number| out.decimal(number as u64)),
            Value::Address(address) => out.number(annotation::POINTER, address as u64),
            Value::Number(number) => out.number(annotation::UNSIGNED, number),
            Value::Signed(number) => out.number(annotation::SIGNED, number as u64),
            Value::Text(ref text) => out.text(annotation::TEXT, text),
            Value::Named(vocabulary, value) => out.text(annotation::TEXT, &Constant(vocabulary, value).to_string()),
        }
    });
}

/// As `annotate`, but by `text_id` if the value's text has been interned.
#[inline]
pub fn annotate_interned(out: &mut Encoder, key: u64, value: &Value, text_id: Option<u32>) {
    let Some(text_id) = text_id else { return annotate(out, key, value) };
    out.nested(event::ANNOTATION, |out| {
        out.number(annotation::NAME_ID, key);
        out.number(annotation::TEXT_ID, text_id.into());
    });
}

fn list<T: Copy>(out: &mut Encoder, items: &[T], write: impl Fn(&mut Encoder, T)) {
    out.nested(annotation::TEXT, |out| {
        out.raw(b"[");
        for (index, &item) in items.iter().take(LONGEST_LIST).enumerate() {
            if index > 0 {
                out.raw(b", ");
            }
            write(out, item);
        }
        out.raw(if items.len() > LONGEST_LIST { b", ...]" } else { b"]" });
    });
}
