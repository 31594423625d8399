//! Where the thread that made a context has been. Its stacks name the test that a worker thread works for.

use crate::rules::SiteId;

/// A harness makes a context and a queue, and the next few calls are the test's.
const FIRST_CALLS: usize = 8;

#[derive(Default)]
pub struct TestSites {
    creator: u32,
    first: [SiteId; FIRST_CALLS],
    latest: SiteId,
}

impl TestSites {
    pub fn new(creator: u32) -> TestSites {
        TestSites { creator, ..TestSites::default() }
    }

    #[inline]
    pub fn note(&mut self, thread: u32, site: SiteId) {
        if thread == self.creator && site != SiteId::NONE {
            self.latest = site;
            if self.first[FIRST_CALLS - 1] == SiteId::NONE {
                self.note_early(site);
            }
        }
    }

    #[cold]
    fn note_early(&mut self, site: SiteId) {
        let seen = self.first.iter().take_while(|&&seen| seen != SiteId::NONE).count();
        self.first[seen] = site;
    }

    /// The creator's latest call, as seen from `thread`. It is `NONE` for the creator, whose own stack names the test.
    pub fn latest(&self, thread: u32) -> SiteId {
        if thread == self.creator { SiteId::NONE } else { self.latest }
    }

    /// `latest` and the creator's first calls, or nothing if `latest` is `NONE`.
    pub fn starting_with(&self, latest: SiteId) -> Vec<SiteId> {
        let mut sites: Vec<_> =
            [latest].into_iter().chain(self.first).take_while(|&site| site != SiteId::NONE).collect();
        sites.dedup();
        sites
    }
}
