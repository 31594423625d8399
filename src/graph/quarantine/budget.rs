//! The bound on what the quarantines of all contexts hold together.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A context claims whole shares of the bound, so that most releases touch nothing that is shared.
const SHARES: u64 = 256;

/// The shares that are claimed.
#[derive(Default)]
pub struct Budget(AtomicU64);

impl Budget {
    pub fn is_exceeded(&self) -> bool {
        self.0.load(Relaxed) > SHARES
    }
}

/// One context's part of the budget.
pub(super) struct Claim {
    budget: &'static Budget,
    limit: u64,
    shares: u64,
    /// The claim stays as it is while the context holds between these bytes.
    least: u64,
    most: u64,
}

impl Claim {
    pub fn new(budget: &'static Budget, limit: u64) -> Claim {
        Claim { budget, limit, shares: 0, least: 0, most: 0 }
    }

    pub fn fits(&self, bytes: u64) -> bool {
        (self.least..=self.most).contains(&bytes)
    }

    /// Returns whether the budget is exceeded.
    pub fn adjust(&mut self, bytes: u64) -> bool {
        let share = self.limit.div_ceil(SHARES).max(1);
        let shares = bytes.div_ceil(share);
        self.budget.0.fetch_add(shares.wrapping_sub(self.shares), Relaxed);
        self.shares = shares;
        (self.least, self.most) = (shares.saturating_sub(2) * share, shares.saturating_mul(share).min(self.limit));
        self.budget.is_exceeded()
    }
}
