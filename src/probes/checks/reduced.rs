//! Faults that `driver-fuzz` has found, each as the recipe that it was reduced to.

use super::prelude::*;
use crate::generator::{self, Feature};
use crate::probes::fuzz::worker;

macro_rules! reduced {
    ($($id:literal $recipe:literal $section:literal $expected:literal;)*) => {
        pub const PROBES: &[Probe] = &[$(obligation($id, |rig| replay(rig, $recipe), $section, $expected),)*];

        #[cfg(test)]
        const RECIPES: &[(&str, &str)] = &[$(($id, $recipe),)*];
    };
}

reduced! {
    "no-leak-after-sub-buffer" "context,destructor.3,memory.42,fill,release.02,fill"
        "clReleaseContext"
        "the context is destroyed in the end, also if a buffer was used before and after its sub-buffer's release";
    "relatives-released-under-launch" "memory.e0001,destructor.01,slow.01,release.01,release"
        "clReleaseMemObject"
        "a buffer and its sub-buffer may both be released while a launch uses the buffer";
    "buffer-released-after-user-event" "destructor,user-event.001,launch.002001,release"
        "clReleaseMemObject, clSetUserEventStatus"
        "a launch's buffer may be released as soon as the user event that held the launch back is set";
    "buffer-outlives-sub-device" "context.1,fill,release.7,fill,read.00000001"
        "clReleaseDevice, clReleaseContext"
        "a buffer and a queue work, and can be released, after their context and its sub-device";
    "two-sub-devices-released" "context.2,destructor,fill"
        "clReleaseDevice"
        "two sub-devices may be released straight after their context";
    "migration-outlives-context" "context,fill,release.6,migrate,read.00000001"
        "clReleaseContext, clEnqueueMigrateMemObjects"
        "a buffer can be migrated after its context is released";
    "earlier-commands-complete" "fill.001,fill"
        "clFinish"
        "after a finish, the events of earlier commands are complete too";
    "marker-follows-barrier" "queue.1,user-event.001,user-event.002,set-event.002,fill.000001,barrier,marker.003002,peek"
        "clEnqueueBarrierWithWaitList"
        "a marker with a wait list does not overtake a barrier";
    "unmap-follows-pending-map" "destructor,map,unmap.1"
        "clEnqueueUnmapMemObject"
        "an unmap may be enqueued behind a map that has not ended";
    "usm-blocking-free-covers-offset" "memory.b,slow.01,fill.001000003,release.000000001"
        "cl_intel_unified_shared_memory: clMemBlockingFreeINTEL"
        "the call also waits for a fill that starts inside the allocation";
    "running-callback-on-user-event" "user-event.001,callback.201"
        "clSetEventCallback"
        "a callback for CL_RUNNING runs, with that status, when a user event goes past it";
    "late-callback-gets-its-status" "read.00100001,callback.101"
        "clSetEventCallback"
        "a callback for CL_SUBMITTED on a finished event is given CL_SUBMITTED";
    "callback-queries-own-event" "slow.001,callback.601"
        "clSetEventCallback"
        "a callback for CL_COMPLETE may ask for its event's status, which is CL_COMPLETE";
}

/// The program is the same on every device, or is skipped.
fn replay(rig: &Rig, recipe: &str) -> Outcome {
    worker::replay(rig.api, rig.device, program(recipe).script)
}

fn program(recipe: &str) -> generator::Program {
    generator::build(&recipe.parse().expect("a test reads each"), &Feature::ALL.iter().copied().collect())
}

/// A change of the generator must not turn a probe into another unnoticed.
#[test]
fn each_recipe_keeps_its_meaning() {
    let calls = |&(id, recipe): &(&str, &str)| {
        let (script, prefix) = (program(recipe).script, |name: &'static str| name.trim_start_matches("cl"));
        let calls = script.body.iter().filter_map(|statement| match statement {
            generator::script::Statement::Call(function, ..) => Some(prefix(function.name)),
            _ => None,
        });
        format!("{id}: {}\n", calls.collect::<Vec<_>>().join(" "))
    };
    insta::assert_snapshot!(RECIPES.iter().map(calls).collect::<String>());
}
