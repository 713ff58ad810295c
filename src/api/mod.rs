//! The public result types, as plain data. One definition serves `--json` and the Node API.
//!
//! Paths are relative to the project's root. Text is as users wrote it; `render` escapes it.
//! `#[serde(rename)]` pins a public name that differs from the Rust one, in JSON and in `index.d.ts`.

/// Declares structs that serialize in camel case, and their TypeScript declarations.
macro_rules! declare_structs {
    ($($item:item)*) => {$(
        #[cfg_attr(feature = "node", napi_derive::napi(object, object_to_js = false, object_from_js = false))]
        #[derive(Clone, Debug, Serialize)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

/// Declares enums that serialize as kebab-case strings, and their TypeScript declarations.
macro_rules! declare_enums {
    ($($item:item)*) => {$(
        #[cfg_attr(feature = "node", napi_derive::napi(string_enum = "kebab-case"))]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        $item
    )*};
}

pub mod capsule;
mod change;
mod external;
mod history;
pub mod install;
mod maintenance;
mod plan;
mod search;
mod timeline;
mod watcher;

pub use change::*;
pub use external::*;
pub use history::*;
pub use install::*;
pub use maintenance::*;
pub use plan::*;
pub use search::*;
pub use timeline::*;
pub use watcher::*;
