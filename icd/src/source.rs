//! In place of a compiler: kernel signatures read from the source, and a few kernels known by name.

use crate::prelude::*;
use std::time::Duration;

pub const BUILT_IN_NAME: &str = "bump";
pub const BUILT_IN_SOURCE: &str = "kernel void bump(global int *v)";

#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub type_name: String,
    pub address: cl_uint,
    pub access: cl_uint,
    pub qualifiers: cl_uint,
}

/// An argument as a running kernel sees it.
#[derive(Clone)]
pub enum Value {
    Memory(Span),
    Scalar(Vec<u8>),
    Nothing,
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
        .map(|word| word.strip_prefix("__").unwrap_or(word))
}

/// Finds each `kernel void NAME(PARAMETERS)`. Macros are not expanded.
pub fn signatures(source: &str) -> Vec<Signature> {
    let code: Vec<_> = source.lines().filter_map(|line| line.split("//").next()).collect();
    let code = code.join("\n");
    let pieces: Vec<_> = code.split('(').collect();
    let signature = |pair: &[&str]| {
        let [.., "kernel", "void", name] = words(pair[0]).collect::<Vec<_>>()[..] else { return None };
        let parameters = pair[1].split(')').next()?.split(',').filter_map(parameter).collect();
        Some(Signature { name: name.into(), parameters })
    };
    pieces.windows(2).filter_map(signature).collect()
}

fn parameter(text: &str) -> Option<Parameter> {
    let (mut address, mut access, mut qualifiers) = (CL_KERNEL_ARG_ADDRESS_PRIVATE, CL_KERNEL_ARG_ACCESS_NONE, 0);
    let mut rest = Vec::new();
    for word in words(text) {
        match word {
            "global" => address = CL_KERNEL_ARG_ADDRESS_GLOBAL,
            "constant" => address = CL_KERNEL_ARG_ADDRESS_CONSTANT,
            "local" => address = CL_KERNEL_ARG_ADDRESS_LOCAL,
            "read_only" => access = CL_KERNEL_ARG_ACCESS_READ_ONLY,
            "write_only" => access = CL_KERNEL_ARG_ACCESS_WRITE_ONLY,
            "read_write" => access = CL_KERNEL_ARG_ACCESS_READ_WRITE,
            "const" => qualifiers |= CL_KERNEL_ARG_TYPE_CONST,
            "restrict" => qualifiers |= CL_KERNEL_ARG_TYPE_RESTRICT,
            "volatile" => qualifiers |= CL_KERNEL_ARG_TYPE_VOLATILE,
            "pipe" => qualifiers |= CL_KERNEL_ARG_TYPE_PIPE,
            _ => rest.push(word),
        }
    }
    let (name, type_words) = rest.split_last().filter(|(_, type_words)| !type_words.is_empty())?;
    let type_name = type_words.join(" ").replace("unsigned ", "u") + if text.contains('*') { "*" } else { "" };
    if type_name.starts_with("image") || qualifiers & CL_KERNEL_ARG_TYPE_PIPE != 0 {
        address = CL_KERNEL_ARG_ADDRESS_GLOBAL;
        if access == CL_KERNEL_ARG_ACCESS_NONE {
            access = CL_KERNEL_ARG_ACCESS_READ_ONLY;
        }
    }
    Some(Parameter { name: (*name).into(), type_name, address, access, qualifiers })
}

impl Parameter {
    /// The kind of handle that it takes.
    pub fn kind(&self) -> Option<Kind> {
        match (self.type_name.as_str(), self.address) {
            ("sampler_t", _) => Some(Kind::Sampler),
            ("queue_t", _) => Some(Kind::Queue),
            (_, CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT) => Some(Kind::Memory),
            _ => None,
        }
    }
}

fn integers(span: &Span) -> Vec<i32> {
    span.read().as_chunks().0.iter().map(|&bytes| i32::from_ne_bytes(bytes)).collect()
}

/// `slow` takes two nanoseconds for each round that its second argument asks for.
pub fn duration(name: &str, arguments: &[Value]) -> Option<Duration> {
    let ("slow", [_, Value::Scalar(rounds)]) = (name, arguments) else { return None };
    Some(Duration::from_nanos(2) * u32::from_ne_bytes(*rounds.first_chunk()?))
}

/// Runs the work-items `first..first + count`. A kernel that is not known here does nothing.
pub fn run(name: &str, arguments: &[Value], first: usize, count: usize) {
    let ints = |span: &Span| {
        let rest = span.size().checked_sub(first.checked_mul(4)?)?;
        span.part(first * 4, rest.min(count.saturating_mul(4))).ok()
    };
    let update = |span: &Span, new: &dyn Fn(usize, i32) -> i32| {
        let Some(span) = ints(span) else { return };
        let values = integers(&span).into_iter().enumerate();
        span.write(&values.flat_map(|(index, old)| new(index, old).to_ne_bytes()).collect::<Vec<_>>());
    };
    match (name, arguments) {
        ("bump", [Value::Memory(v)]) | ("add_from", [Value::Memory(v), Value::Nothing]) => {
            update(v, &|_, old| old.wrapping_add(1))
        }
        ("add_from", [Value::Memory(v), Value::Memory(extra)]) => {
            let extra = ints(extra).as_ref().map(integers).unwrap_or_default();
            update(v, &|index, old| old.wrapping_add(extra.get(index).map_or(0, |&extra| extra)));
        }
        ("tag", [Value::Memory(v), Value::Scalar(id)]) => update(v, &|_, _| id.iter().any(|&byte| byte != 0).into()),
        ("clear", [Value::Memory(v)]) => update(v, &|_, _| 0),
        ("first_pixel" | "first_texel", [Value::Memory(v), Value::Memory(image), ..]) => {
            let pixel = integers(image).first().map_or(0, |&pixel| pixel);
            update(v, &|_, _| pixel);
        }
        _ => {}
    }
}
