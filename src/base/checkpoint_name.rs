//! How messages refer to a checkpoint.

/// The numbers are those that `list` displays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckpointName {
    Turn {
        number: u32,
    },
    TurnEnd {
        number: u32,
    },
    Step {
        turn_number: u32,
        step_number: usize,
    },
    Save {
        number: u32,
    },
    Restore {
        short_id: String,
    },
    Other {
        short_id: String,
    },
    /// A name that stays valid when later turns shift the numbers. `label` may be empty.
    Stable {
        short_id: String,
        label: String,
    },
}
