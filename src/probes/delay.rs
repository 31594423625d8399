//! Keeping a command pending while the probe releases what it uses.

use super::library::Handle;
use super::rig::{Outcome, Rig};
use crate::generator::script::SLOW_SOURCE;
use opencl_sys::*;
use std::ffi::CString;
use std::ptr::null;
use std::time::{Duration, Instant};

/// Well above the wait for a destructor that must not run, and below the watchdog of a display's GPU.
const SLOW_KERNEL_TIME: Duration = Duration::from_millis(600);

#[derive(Clone, Copy)]
pub enum Delay {
    /// With its arguments set. Whatever is released behind it, the program is legal.
    SlowKernel(Handle),
    /// It holds a command back on every driver, but leaves any release but an event's undefined.
    UserEvent,
}

/// A delay that has begun.
pub struct Hold {
    /// What the command must wait for.
    pub event: Handle,
    delay: Delay,
}

impl Delay {
    /// Measures the device, as an interpreter and a GPU differ by a factor of thousands.
    pub fn slow_kernel(rig: &Rig) -> Outcome<Delay> {
        let (_, kernel) = rig.build(&CString::new(SLOW_SOURCE).expect("it has no NUL"), c"slow")?;
        let set_rounds = |rounds: cl_uint| {
            ok!(rig.clSetKernelArg(kernel, 1, size_of::<cl_uint>(), (&raw const rounds).cast()));
            Ok(())
        };
        let time = |rounds| {
            let start = Instant::now();
            set_rounds(rounds)?;
            Delay::SlowKernel(kernel).begin(rig)?.end(rig).map(|()| start.elapsed())
        };
        rig.preparing(|| {
            rig.bind(kernel, 0, rig.buffer(0)?)?;
            let mut rounds: cl_uint = 1 << 10;
            // The shortest of three, as the first run may compile and any may lose the processor.
            let is_long = |rounds| (0..3).try_fold(true, |all, _| Ok(all && time(rounds)? > SLOW_KERNEL_TIME / 16));
            while rounds < 1 << 27 && !is_long(rounds)? {
                rounds *= 2;
            }
            set_rounds(rounds * 16).map(|()| Delay::SlowKernel(kernel))
        })
    }

    pub fn begin(self, rig: &Rig) -> Outcome<Hold> {
        let event = match self {
            Delay::SlowKernel(kernel) => {
                enqueue!(rig.clEnqueueNDRangeKernel(rig.queue, kernel, 1, null(), &1, null(); &[]))
            }
            Delay::UserEvent => rig.gate()?,
        };
        Ok(Hold { event, delay: self })
    }
}

impl Hold {
    /// Returns when the command is free to run.
    pub fn end(self, rig: &Rig) -> Outcome {
        match self.delay {
            Delay::SlowKernel(_) => ok!(rig.clWaitForEvents(1, &self.event)),
            Delay::UserEvent => rig.open(&[self.event])?,
        }
        rig.release_event(self.event)
    }
}

impl Rig<'_> {
    /// Runs `trial` as a legal program, and then behind a user event, where nothing that it sees is a failure.
    pub fn with_each_delay(&self, trial: impl Fn(Delay) -> Outcome) -> Outcome {
        if self.offers(CL_DEVICE_COMPILER_AVAILABLE)? {
            trial(Delay::slow_kernel(self)?)?;
        }
        self.leave_the_specification();
        trial(Delay::UserEvent)
    }
}
