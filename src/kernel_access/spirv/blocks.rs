//! The order of a function's blocks, and its loops.

use super::module::{Function, Id, Instruction};
use super::op;
use crate::kernel_access::Budget;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Block<'a> {
    pub label: Id,
    pub instructions: &'a [Instruction<'a>],
    /// It ends in a loop's condition, and this successor stays in the loop.
    pub continues_at: Option<Id>,
    /// The first blocks of the loops that end here.
    pub follows_loops: Vec<Id>,
}

/// A switch's literals may have one word or two, so its targets are the operands that name a block.
pub fn successors<'a>(instructions: &[Instruction<'a>]) -> &'a [Id] {
    match instructions.last() {
        Some(&Instruction { op: op::BRANCH, operands }) => operands,
        Some(&Instruction { op: op::BRANCH_CONDITIONAL, operands }) => operands.get(1..3).unwrap_or_default(),
        Some(&Instruction { op: op::SWITCH, operands }) => operands.get(1..).unwrap_or_default(),
        _ => &[],
    }
}

/// The blocks that can be reached, each before its successors except along a loop's way back.
pub fn in_order<'a>(function: &'a Function, budget: &Budget) -> Option<Vec<Block<'a>>> {
    budget.spend(function.blocks.len())?;
    let blocks: FxHashMap<_, _> = function.blocks.iter().map(|(label, block)| (*label, &block[..])).collect();
    let entry = function.blocks.first()?.0;
    let (mut order, mut predecessors, mut ways_back) = (Vec::new(), FxHashMap::<Id, Vec<Id>>::default(), Vec::new());
    let (mut path, mut is_done) = (vec![(entry, successors(blocks[&entry]))], FxHashMap::from_iter([(entry, false)]));
    while let Some((label, rest)) = path.last_mut() {
        budget.spend(1)?;
        let label = *label;
        let Some(&next) = rest.split_off_last() else {
            order.push(Block { label, instructions: blocks[&label], continues_at: None, follows_loops: Vec::new() });
            is_done.insert(label, true);
            path.pop();
            continue;
        };
        predecessors.entry(next).or_default().push(label);
        match (is_done.get(&next), blocks.get(&next)) {
            (Some(false), _) => ways_back.push((label, next)),
            (None, Some(block)) => {
                is_done.insert(next, false);
                path.push((next, successors(block)));
            }
            _ => {}
        }
    }
    let (mut continues_at, mut follows_loops) = (FxHashMap::default(), FxHashMap::<Id, Vec<Id>>::default());
    for (last, first) in ways_back {
        let (mut inside, mut pending) = (FxHashSet::from_iter([first]), vec![last]);
        while let Some(label) = pending.pop() {
            budget.spend(1)?;
            if inside.insert(label) {
                pending.extend(predecessors.get(&label).into_iter().flatten());
            }
        }
        let next = inside.iter().filter_map(|label| blocks.get(label)).flat_map(|block| successors(block));
        for &exit in next.filter(|next| !inside.contains(next)) {
            follows_loops.entry(exit).or_default().push(first);
        }
        // The condition is at the loop's end, or else at its start.
        continues_at.extend([last, first].into_iter().find_map(|label| match *successors(blocks[&label]) {
            [one, other] if inside.contains(&one) != inside.contains(&other) => {
                Some((label, if inside.contains(&one) { one } else { other }))
            }
            _ => None,
        }));
    }
    order.reverse();
    for block in &mut order {
        block.continues_at = continues_at.get(&block.label).copied();
        block.follows_loops = follows_loops.remove(&block.label).unwrap_or_default();
    }
    Some(order)
}
