//! The calls through which the application learns that commands have ended, or ends them.

use crate::api::call::Call;
use crate::api::driver;
use crate::graph::{Class, Handle, Parameter, Proof, Purpose};
use opencl_sys as cl;
use smallvec::SmallVec;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

impl Call<'_> {
    pub fn flush(&mut self, queue: Handle) {
        if self.admit(Purpose::Use) {
            self.graph(|graph, op| graph.flush(op, queue));
        }
        self.forward();
    }

    pub fn finish(&mut self, queue: Handle) {
        self.take_stack();
        self.may_block();
        let finish =
            if self.admit(Purpose::Use) { self.graph(|graph, op| graph.before_finish(op, queue)) } else { None };
        let mut audited = Vec::new();
        if self.state.options.audit_driver && finish.is_some() {
            self.audit_destructions(queue);
            audited = self.graph(|graph, op| graph.pending_events(op, queue));
        }
        // A finish on a valid queue fails when the device has given up on the work.
        let proof = if self.forward() { Proof::Wait } else { Proof::Aborted };
        if proof == Proof::Wait && !audited.is_empty() {
            self.audit_finished(audited);
        }
        if let Some(finish) = finish {
            self.graph(|graph, op| graph.after_finish(op, finish, proof));
        }
        self.let_destructors_catch_up();
    }

    pub fn wait(&mut self, events: &[Handle]) {
        self.take_stack();
        self.may_block();
        let mut waits = SmallVec::<[_; 4]>::new();
        let mut audited = Vec::new();
        if self.admit(Purpose::Use) {
            if self.state.options.audit_driver && !self.op.has_findings() {
                events.first().into_iter().for_each(|&event| self.audit_destructions(event));
                // A callback may release an event during the wait.
                audited.extend(
                    events
                        .iter()
                        .filter_map(|&event| self.if_owned(event, Class::Event))
                        .filter(|&event| driver::retain_event(event)),
                );
            }
            self.graph(|graph, op| {
                waits.extend(events.iter().filter_map(|&event| graph.before_wait(op, event)));
                graph.begin_wait(op, &waits);
            });
        }
        self.forward();
        let proof = match self.status {
            cl::CL_SUCCESS => Some(Proof::Wait),
            cl::CL_INVALID_VALUE | cl::CL_INVALID_CONTEXT | cl::CL_INVALID_EVENT => None,
            _ => Some(Proof::Aborted),
        };
        self.graph(|graph, op| waits.into_iter().for_each(|wait| graph.after_wait(op, wait, proof)));
        self.let_destructors_catch_up();
        for event in audited {
            if proof == Some(Proof::Wait) {
                self.audit_ended(event);
            }
            // SAFETY: it was retained above.
            unsafe { driver::release_event(event) };
        }
    }

    /// A destructor callback that would have run before a wait returned must not fall behind it through our delay.
    fn let_destructors_catch_up(&self) {
        let are_delayed = || self.state.delayed_destructors.load(Acquire) > 0;
        if are_delayed() {
            let began = Instant::now();
            while are_delayed() && began.elapsed() < Duration::from_millis(2) {
                std::thread::yield_now();
            }
            std::thread::yield_now();
        }
    }

    pub fn set_user_event(&mut self, event: Handle, status: i32) {
        if self.admit(Purpose::Use) && status <= cl::CL_COMPLETE {
            self.graph(|graph, op| graph.set_user_event(op, event, status < 0));
            super::guard::before_commands_go_on(self.state, self.thread);
        }
        self.forward();
    }

    pub fn query_profiling(&mut self, event: Handle) {
        if !self.plain() || !self.graph(|graph, op| graph.may_be_pending(op, event)) {
            return;
        }
        // It should fail until the command has ended, but Intel's runtime and Rusticl answer before.
        let status = self.if_owned(event, Class::Event).and_then(driver::event_status);
        if status.is_none_or(|status| status <= cl::CL_COMPLETE) {
            self.graph(|graph, op| graph.event_ended(op, event, Proof::Notice));
        }
    }

    pub fn terminate(&mut self, context: Handle) {
        if self.plain() {
            self.graph(|graph, op| graph.lose_track_of_commands(op, context));
        }
    }

    /// For the one call whose list comes before its length.
    pub fn cancel(&mut self, events: &[Handle]) {
        for (nth, &event) in events.iter().enumerate() {
            self.vet(event, Class::Event, Parameter::Element("event_list", nth), Purpose::Use);
        }
        self.forward();
    }

    /// Another API can now wait for the semaphore, and so for the commands before its signal.
    pub fn export_semaphore(&mut self, semaphore: Handle) {
        if self.plain() {
            self.graph(|graph, op| graph.export_semaphore(op, semaphore));
        }
    }
}
