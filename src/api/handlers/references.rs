//! Retains, releases, and the calls that change nothing.

use crate::api::call::{Call, Row};
use crate::graph::Purpose;

impl<R: Row> Call<'_, R> {
    /// Returns whether the driver accepted the call.
    pub fn plain(&mut self) -> bool {
        self.admit(Purpose::Use);
        self.forward()
    }

    pub fn retain(&mut self) {
        let (handle, class) = (self.argument(0), self.entry().class());
        self.take_stack();
        self.admit(Purpose::Retain);
        if self.forward() {
            self.graph(
                #[inline(always)]
                move |graph, op| graph.retain(op, handle, class),
            );
            if self.state.options.audit_driver {
                self.audit_count(handle, class);
            }
        }
    }

    pub fn release(&mut self) {
        let (handle, class) = (self.argument(0), self.entry().class());
        self.take_stack();
        self.graph_vetting(
            Purpose::Release,
            #[inline(always)]
            move |graph, op, vetting| graph.release(op, handle, class, vetting),
        );
        self.forward();
        if self.state.options.audit_driver {
            self.audit_destructions(handle);
        }
    }
}
