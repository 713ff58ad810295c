//! The watcher's part of `status`.

use serde::{Deserialize, Serialize};

declare_enums! {
    /// Unless it is `running`, tool hooks scan every file. For `failed` and `disabled`, a warning has the cause.
    pub enum WatcherState {
        Running,
        Starting,
        Stopped,
        NotNeeded,
        Off,
        Unsupported,
        Failed,
        Disabled,
    }
}
