//! A race in words: the two commands, the bytes and the cure.

use super::uses::User;
use super::verdict::{Certainty, Conflict, Side};
use crate::graph::checks::{Op, Shadow};
use crate::graph::explain::{self, remark, step, title};
use crate::graph::store::{CommandId, Slot};
use crate::kernel_access::Access;
use crate::rules::{Bytes, Finding, Kind, RacingCommand, Rule};

pub struct Race {
    pub storage: Option<Slot>,
    pub conflict: Conflict,
    /// By the time of their enqueues.
    pub earlier: (CommandId, Side),
    pub later: (CommandId, Side),
}

impl Race {
    /// Only the first finding of a call stack is shown, so a repeat `is_brief`.
    #[cold]
    pub fn finding(&self, shadow: &Shadow, op: &Op, is_brief: bool) -> Finding {
        let Shadow { store, timeline, .. } = shadow;
        let (earlier, later) = (&timeline[self.earlier.0], &timeline[self.later.0]);
        let subject = self.storage.unwrap_or(later.queue);
        let mut finding = if is_brief {
            explain::bare_finding(Rule::Race, store[subject].kind, self.message(shadow), "enqueued", later.site)
        } else {
            let doubt = match self.conflict.certainty {
                Certainty::UnknownAccess => {
                    Some("clsan cannot tell what the kernel does with the argument, so this may be no race")
                }
                Certainty::UnknownBytes => {
                    Some("clsan cannot tell which bytes are touched; it is no race if the two keep to different parts")
                }
                Certainty::Likely | Certainty::Certain => None,
            };
            op.finding(store, Rule::Race, subject, self.message(shadow), "enqueued")
                .blaming(later.site)
                .step(step("the earlier command was enqueued", earlier.site))
                .steps(self.storage.map(|storage| explain::creation(store, storage)))
                .steps(doubt.map(remark))
                .step(remark(self.cure(shadow)))
                .involving(earlier.queue)
                .involving(later.queue)
                .finish()
        };
        finding.uncertain = self.conflict.certainty < Certainty::Certain;
        finding.undecided = self.conflict.certainty < Certainty::Likely;
        finding.unordered = Some([&self.earlier, &self.later].map(|(id, side)| RacingCommand {
            serial: id.serial,
            queue: store[timeline[*id].queue].name(),
            kernel: kernel_name(shadow, side).map(str::to_owned),
            site: timeline[*id].site,
        }));
        finding
    }

    fn message(&self, shadow: &Shadow) -> String {
        let [(earlier, its_verb), (later, verb)] = [&self.earlier, &self.later].map(|(id, side)| {
            let queue = shadow.store[shadow.timeline[*id].queue].name();
            let who = match (kernel_name(shadow, side), side.user) {
                (Some(name), User::Kernel(parameter, _)) => {
                    format!("kernel {name:?} (argument {}) on {queue}", parameter.index)
                }
                _ => format!("a command on {queue}"),
            };
            let verb = match side.effect.access {
                Access::Reads => "reads",
                Access::MayRead | Access::Unused => "may read",
                Access::Writes => "writes",
                Access::Atomics if side.effect.surely_updates => "updates",
                Access::Atomics => "may update",
                Access::Unknown => "may write",
            };
            (who, verb)
        });
        format!("{later} {verb} {}, in no order with {earlier} that {its_verb} there", self.bytes(shadow))
    }

    fn bytes(&self, Shadow { store, .. }: &Shadow) -> String {
        let bytes = &self.conflict.bytes;
        let Some(storage) = self.storage else {
            return format!("{} of host memory at {:#x}", Bytes(bytes.len() as u64), bytes.start);
        };
        let (name, are_exact) = (title(store, storage), self.conflict.certainty == Certainty::Certain);
        let within = if are_exact { "" } else { "within " };
        match store[storage].memory().and_then(|memory| memory.image) {
            Some(image) => {
                let [first, last] = [bytes.start, bytes.end - 1].map(|byte| image.pixel_at(byte));
                format!("{within}pixels {first:?} to {last:?} of {name}")
            }
            None if store[storage].kind == Kind::Image => name,
            None => format!("{within}bytes {} to {} of {name}", bytes.start, bytes.end - 1),
        }
    }

    fn cure(&self, Shadow { store, timeline, .. }: &Shadow) -> String {
        let (earlier, later) = (&timeline[self.earlier.0], &timeline[self.later.0]);
        let queue = store[earlier.queue].name();
        let wait = match earlier.event {
            Some(event) => format!("put {} of the earlier command in the later one's wait list", store[event].name()),
            None => "take an event from the earlier command and put it in the later one's wait list".to_owned(),
        };
        if earlier.queue == later.queue {
            format!("to order them, {wait}, or enqueue a barrier between them, as {queue} is out of order")
        } else {
            format!("to order them, {wait} and flush {queue}, or finish {queue} first")
        }
    }
}

fn kernel_name<'a>(shadow: &'a Shadow, side: &Side) -> Option<&'a str> {
    let User::Kernel(parameter, _) = side.user else { return None };
    parameter.function.map(|function| shadow.store.function_name(function))
}
