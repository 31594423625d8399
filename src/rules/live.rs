//! The layout of a `.live` file: 64-byte cells of eight native-endian words. The first word says what the
//! cell is, and is 0 in a free one. Each cell has one writer at a time, so plain stores keep it current.

use super::{BlockedWait, Kind, Link, Name, SiteId};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const CELL_BYTES: usize = 64;

const ALIVE: u64 = 1;
const REPEATS: u64 = 2;
const SKIPPED: u64 = 3;
const IN_CALL: u64 = 4;
const UNSET_USER_EVENT: u64 = 5;
const UNRECORDED: u64 = 6;
const CHECKED: u64 = 7;
const PENDING: u64 = 8;
/// The upper half of its first word holds a site.
const LAST_CALL: u64 = 9;
const BLOCKED_WAIT: u64 = 12;

/// The objects from one site that the application owns.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub site: SiteId,
    pub kind: Kind,
    pub count: u64,
    pub bytes: u64,
}

/// Something that changes too often to append, and that a report needs after a crash.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    /// There is one for each context, so add up those of one site.
    Alive(Tally),
    /// A finding's occurrences, the first included.
    Repeats {
        finding: u32,
        count: u64,
    },
    /// Calls that were not forwarded.
    Skipped {
        count: u64,
    },
    /// A thread is inside a call. `site` is `NONE` for calls that take no stack, such as queries.
    InCall {
        thread: u32,
        call: CallName,
        site: SiteId,
    },
    /// A thread has returned from a call. `latest_site` is that of its last call that took a stack.
    LastCall {
        thread: u32,
        call: CallName,
        site: SiteId,
        latest_site: SiteId,
    },
    /// A user event without a status, created at `site`, and how many commands and threads wait on it.
    UnsetUserEvent {
        event: Name,
        site: SiteId,
        waiters: u64,
    },
    BlockedWait(BlockedWait),
    /// The record or this file lacks something, which the process could not write.
    Unrecorded,
    /// What was checked so far. There is one for each context, so add them up.
    Checked {
        contexts: u64,
        objects: u64,
        commands: u64,
    },
    /// A queue, created at `site`, and how many of its commands nobody has waited for.
    Pending {
        queue: Name,
        site: SiteId,
        commands: u64,
    },
}

#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct Cell([AtomicU64; 8]);

/// An entry point's name, cut to the 48 bytes that a cell has room for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallName([u64; 6]);

impl CallName {
    pub const fn new(name: &str) -> CallName {
        let (mut words, mut at) = ([0; 6], 0);
        while at < name.len() && at < 48 {
            words[at / 8] |= (name.as_bytes()[at] as u64) << (at % 8 * 8);
            at += 1;
        }
        CallName(words)
    }

    fn up_to_zero(mut words: [u64; 6]) -> CallName {
        let used = words.iter().position(|word| word >> 56 == 0).map_or(words.len(), |last| last + 1);
        words[used..].fill(0);
        CallName(words)
    }
}

impl std::fmt::Display for CallName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bytes: Vec<u8> = self.0.iter().flat_map(|word| word.to_le_bytes()).take_while(|&b| b != 0).collect();
        f.write_str(&String::from_utf8_lossy(&bytes))
    }
}

impl Serialize for CallName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for CallName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|name| CallName::new(&name))
    }
}

impl Cell {
    pub const fn new() -> Cell {
        Cell([const { AtomicU64::new(0) }; 8])
    }

    #[inline(always)]
    pub fn set(&self, fact: Fact) {
        let about = |site: SiteId, kind: Kind| u64::from(site.0) | (kind as u64) << 32;
        match fact {
            Fact::Alive(tally) => self.store([ALIVE, about(tally.site, tally.kind), tally.count, tally.bytes]),
            Fact::Repeats { finding, count } => self.store([REPEATS, finding.into(), count]),
            Fact::BlockedWait(BlockedWait { thread, site, event, created, chain }) => {
                let pair = |site: SiteId, high: u32| u64::from(site.0) | u64::from(high) << 32;
                let [a, b, c, d] = chain.map(|link| link.map_or(0, |link| pair(link.site, link.queue)));
                self.store([BLOCKED_WAIT, pair(site, thread), event, created.0.into(), a, b, c, d]);
            }
            Fact::Unrecorded => self.store([UNRECORDED]),
            Fact::Checked { contexts, objects, commands } => self.store([CHECKED, contexts, objects, commands]),
            Fact::Pending { queue, site, commands } => {
                self.store([PENDING, about(site, queue.kind), queue.serial, commands]);
            }
            Fact::Skipped { count } => self.store([SKIPPED, count]),
            Fact::InCall { thread, call: CallName(name), site } => {
                // A reader stops at the name's first zero, so the words after that may stay as they are.
                for (word, part) in self.0[2..].iter().zip(name) {
                    word.store(part, Relaxed);
                    if part >> 56 == 0 {
                        break;
                    }
                }
                self.store([IN_CALL, u64::from(site.0) | u64::from(thread) << 32]);
            }
            Fact::LastCall { thread, call: CallName([a, b, c, d, e, f]), site, latest_site } => {
                let tag = LAST_CALL | u64::from(latest_site.0) << 32;
                self.store([tag, u64::from(site.0) | u64::from(thread) << 32, a, b, c, d, e, f]);
            }
            Fact::UnsetUserEvent { event, site, waiters } => {
                self.store([UNSET_USER_EVENT, about(site, event.kind), event.serial, waiters]);
            }
        }
    }

    /// Completes a [`Fact::InCall`] once the stack has been taken.
    #[inline(always)]
    pub fn set_site_of_call(&self, thread: u32, site: SiteId) {
        self.0[1].store(u64::from(site.0) | u64::from(thread) << 32, Relaxed);
    }

    /// Makes a [`Fact::LastCall`] of a [`Fact::InCall`].
    #[inline]
    pub fn end_call(&self, latest_site: SiteId) {
        if self.0[0].load(Relaxed) == IN_CALL {
            self.store([LAST_CALL | u64::from(latest_site.0) << 32]);
        }
    }

    /// Keeps a [`Fact::Alive`] current.
    #[inline(always)]
    pub fn set_numbers_of_tally(&self, count: u64, bytes: u64) {
        self.0[2].store(count, Relaxed);
        self.0[3].store(bytes, Relaxed);
    }

    /// This and the next keep a [`Fact::Checked`] current.
    #[inline]
    pub fn set_checked_objects(&self, objects: u64) {
        self.0[2].store(objects, Relaxed);
    }

    #[inline]
    pub fn set_checked_commands(&self, commands: u64) {
        self.0[3].store(commands, Relaxed);
    }

    /// Keeps a [`Fact::Pending`] current.
    #[inline]
    pub fn set_pending_commands(&self, commands: u64) {
        self.0[3].store(commands, Relaxed);
    }

    #[inline(always)]
    pub fn clear(&self) {
        self.store([0]);
    }

    pub fn get(&self) -> Option<Fact> {
        decode(std::array::from_fn(|at| self.0[at].load(Relaxed)))
    }

    #[inline(always)]
    fn store<const N: usize>(&self, words: [u64; N]) {
        // The tag goes last, so that a kill in between leaves no half-written new cell.
        for at in (0..N).rev() {
            self.0[at].store(words[at], Relaxed);
        }
    }
}

/// The facts in the bytes of a `.live` file, which may be cut short.
pub fn facts(file: &[u8]) -> impl Iterator<Item = Fact> + '_ {
    file.as_chunks::<CELL_BYTES>().0.iter().filter_map(|cell| {
        let (words, _) = cell.as_chunks::<8>();
        decode(std::array::from_fn(|at| u64::from_ne_bytes(words[at])))
    })
}

fn decode([tag, about, a, b, c, d, e, f]: [u64; 8]) -> Option<Fact> {
    let (site, high) = (SiteId(about as u32), (about >> 32) as u32);
    let kind = Kind::ALL.get(high as usize).copied();
    Some(match tag {
        ALIVE => Fact::Alive(Tally { site, kind: kind?, count: a, bytes: b }),
        REPEATS => Fact::Repeats { finding: about as u32, count: a },
        SKIPPED => Fact::Skipped { count: about },
        IN_CALL => Fact::InCall { thread: high, call: CallName::up_to_zero([a, b, c, d, e, f]), site },
        UNSET_USER_EVENT => Fact::UnsetUserEvent { event: Name { kind: kind?, serial: a }, site, waiters: b },
        BLOCKED_WAIT => {
            let link =
                |word: u64| (word != 0).then_some(Link { queue: (word >> 32) as u32, site: SiteId(word as u32) });
            let chain = [c, d, e, f].map(link);
            Fact::BlockedWait(BlockedWait { thread: high, site, event: a, created: SiteId(b as u32), chain })
        }
        UNRECORDED => Fact::Unrecorded,
        CHECKED => Fact::Checked { contexts: about, objects: a, commands: b },
        PENDING => Fact::Pending { queue: Name { kind: kind?, serial: a }, site, commands: b },
        _ if tag as u32 == LAST_CALL as u32 => Fact::LastCall {
            thread: high,
            call: CallName::up_to_zero([a, b, c, d, e, f]),
            site,
            latest_site: SiteId((tag >> 32) as u32),
        },
        _ => return None,
    })
}
