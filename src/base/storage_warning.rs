//! Warnings about the disk usage of bulk data and of all stores.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StorageWarning {
    RecentBulkVersionsEvicted,
    /// `maxTotalBytes` evicted bulk data of the project at `root`.
    BulkDataEvicted {
        root: String,
    },
    /// `maxTotalBytes` evicted file versions, steps or turns of the project at `root`.
    TurnsEvicted {
        root: String,
    },
    TotalLimitExceeded {
        total_bytes: u64,
        limit_bytes: u64,
    },
}
