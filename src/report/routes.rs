//! The last column of a summary or a census: a place, and as many of its callers as tell it from the other rows.

use super::stacks::{Stack, source_line};
use super::words::named_place;
use crate::stack::symbols::Frame;
use rustc_hash::FxHashMap;
use std::hash::Hash;

const MAX_CALLERS: usize = 3;

/// For each row, ", from app.c:40" for every frame at which its stack parts from those of rows with an equal key.
pub fn callers_that_differ<'a, K: Hash + Eq>(rows: impl Iterator<Item = (K, &'a Stack)>) -> Vec<String> {
    let (mut by_key, mut stacks) = (FxHashMap::<K, Vec<usize>>::default(), Vec::<Vec<&Frame>>::new());
    for (key, stack) in rows {
        by_key.entry(key).or_default().push(stacks.len());
        stacks.push(stack.own_frames().skip(1).collect());
    }
    let mut texts = vec![String::new(); stacks.len()];
    let mut alike: Vec<_> = by_key.into_values().map(|rows| (rows, 0, 0)).collect();
    while let Some((rows, depth, named)) = alike.pop() {
        if rows.len() == 1 || named == MAX_CALLERS {
            continue;
        }
        let mut by_caller = FxHashMap::<_, Vec<usize>>::default();
        for row in rows {
            by_caller.entry(stacks[row].get(depth).copied().map(source_line)).or_default().push(row);
        }
        let do_part = by_caller.len() > 1;
        for (caller, rows) in by_caller {
            let Some(caller) = caller else { continue };
            for &row in rows.iter().filter(|_| do_part) {
                texts[row] += &format!(", from {}", named_place(&caller));
            }
            alike.push((rows, depth + 1, named + usize::from(do_part)));
        }
    }
    texts
}
