//! Reads SPIR-V. The driver has compiled the module, so it is taken to be valid.

mod blocks;
mod inline;
mod module;
mod op;

use super::verdict::judge;
use super::{Budget, Kernels};
use module::Module;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

pub fn read(bytes: &[u8], budget: &Budget) -> Option<Kernels> {
    let (words, _) = bytes.as_chunks::<4>();
    let decode = [u32::from_le_bytes, u32::from_be_bytes]
        .into_iter()
        .find(|decode| words.first().map(|&first| decode(first)) == Some(MAGIC))?;
    let words: Vec<_> = words.iter().map(|&word| decode(word)).collect();
    let module = Module::read(words.get(HEADER_WORDS..)?)?;
    let arguments = |function| {
        let (body, count) = inline::kernel(&module, function, budget)?;
        judge(&body, count, budget)
    };
    Some(
        module
            .kernels
            .iter()
            .map(|(name, function)| (name.clone(), arguments(*function).unwrap_or_default()))
            .collect(),
    )
}
