//! The `gc` use case.

use super::{Project, ProjectOptions};
use crate::api::GcReport;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::config::Config;
use crate::maintenance::estimate::{GcMode, RootState, run_gc, run_gc_on_all_stores};
use crate::maintenance::gc::GarbageCollector;

impl Project {
    pub fn collect_garbage(&self, mode: GcMode, operation: &OperationContext) -> Result<GcReport> {
        let store = self.resolve_store()?;
        let config = self.load_config()?;
        let collector = GarbageCollector { home: &self.home, store: &store, config: &config, operation };
        run_gc(&collector, mode, RootState::InUse)
    }

    /// Collects every project, or with `GcMode::Confirmed` only those listed.
    pub fn collect_all_garbage(
        options: &ProjectOptions,
        mode: GcMode,
        operation: &OperationContext,
    ) -> Result<Vec<GcReport>> {
        let home = options.resolve_home()?;
        let config = Config::load_layered(&home, options.config.as_ref())?;
        run_gc_on_all_stores(&home, &config, mode, operation)
    }
}
