//! Holds a module's native code, which policies share, and gives its memory back while nobody calls it.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::config::policy::Module;
use crate::config::policy::lint::Imports;
use crate::domain::model::Interfaces;
use crate::plugin::contract::Linked;

/// A compiled module.
pub struct Plugin {
    pub digest: String,
    /// A policy may answer fewer questions than these.
    pub(super) exports: Interfaces,
    pub(super) imports: Imports,
    linked: Linked,
    /// How many sweeps have passed since it was last asked anything.
    idle_sweeps: AtomicU32,
}

impl Plugin {
    pub(super) fn new(module: &Module, linked: Linked) -> Self {
        let (digest, exports) = (module.digest.clone(), module.abilities);
        Self { digest, exports, imports: Imports::of(module), linked, idle_sweeps: 0.into() }
    }

    /// Returns its code, and notes that it is in use.
    pub(super) fn for_call(&self) -> &Linked {
        self.idle_sweeps.store(0, Ordering::Relaxed);
        &self.linked
    }

    /// Counts one sweep, and frees the code once it has been idle for `sweeps` of them.
    pub(super) fn sweep(&self, sweeps: u32) {
        if self.idle_sweeps.fetch_add(1, Ordering::Relaxed) == sweeps {
            self.page_out();
        }
    }

    /// The kernel reads the code back from the cache's file when it is next run, even if that has been deleted.
    fn page_out(&self) {
        #[cfg(target_os = "linux")]
        {
            let image = self.linked.component().image_range();
            let length = image.end.addr() - image.start.addr();
            // SAFETY: the range stays mapped while `self` lives, and this advice never changes what memory holds.
            unsafe { rustix::mm::madvise(image.start.cast_mut().cast(), length, rustix::mm::Advice::LinuxPageOut) }
                .ok();
        }
    }
}
