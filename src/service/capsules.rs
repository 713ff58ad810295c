//! Handlers for capsules: the API's, in rewind's home, and the time capsule plugin's, in its own directory.

use serde_json::json;

use super::arguments::{HostPath, NoArguments, declare_arguments};
use super::context::{Context, Reply};
use super::handles::ProjectHandle;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::capsule::{self, CapsuleCatalog, CapsuleStore, MAX_CAPSULES, MAX_ENTRIES};
use crate::git::patch::{MAX_PATCH_BYTES, count_files};
use crate::plan::Request;
use crate::project::Project;
use crate::render::escape_text;

const DISPLAY_LIMIT: usize = 20;

declare_arguments! {
    pub struct CapsuleArguments {
        pub name: String,
    }

    pub struct LabelArguments {
        label: Option<String>,
    }

    pub struct PanelArguments {
        #[serde(rename = "store")]
        store_directory: HostPath,
    }

    pub struct SaveArguments {
        #[serde(rename = "dir")]
        directory: HostPath,
        #[serde(rename = "store")]
        store_directory: HostPath,
    }

    pub struct RestoreArguments {
        #[serde(rename = "dir")]
        directory: HostPath,
        #[serde(rename = "store")]
        store_directory: HostPath,
        name: String,
    }
}

pub fn open_capsule_store(context: &Context) -> Result<CapsuleCatalog> {
    Ok(CapsuleCatalog::from_home(
        &context.parse_handle::<ProjectHandle>()?.get_options(context).resolve_home()?,
    ))
}

pub fn save_capsule(context: &Context, LabelArguments { label }: LabelArguments) -> Result<Reply> {
    let handle: ProjectHandle = context.parse_handle()?;
    Reply::from_value(open_capsule_store(context)?.save_capsule(
        handle.get_directory(),
        label.as_deref(),
        &context.operation,
    )?)
}

pub fn list_capsules(context: &Context, _: NoArguments) -> Result<Reply> {
    Reply::from_value(open_capsule_store(context)?.list_capsules()?.capsules)
}

pub fn read_capsule(context: &Context, CapsuleArguments { name }: CapsuleArguments) -> Result<Reply> {
    open_capsule_store(context)?.read_capsule(&name).map(Reply::from_bytes)
}

pub fn delete_capsule(context: &Context, CapsuleArguments { name }: CapsuleArguments) -> Result<Reply> {
    Reply::from_value(open_capsule_store(context)?.delete_capsule(&name)?)
}

/// The panel's data, without the fields that only the plugin knows.
pub fn get_capsule_panel(
    context: &Context,
    PanelArguments { store_directory }: PanelArguments,
) -> Result<Reply> {
    let capsules =
        CapsuleStore::from_directory(context.resolve_path(&store_directory)?).list_capsules()?.capsules;
    let (total_count, shown_count) = (capsules.len(), capsules.len().min(DISPLAY_LIMIT));
    if total_count > MAX_CAPSULES {
        let message = format!("The capsule store is over its limit of {MAX_CAPSULES} capsules.");
        return Err(Error::new(ErrorCode::Limit, message, Hint::DeleteCapsules));
    }
    Reply::from_value(json!({
        "capsules": capsules[..shown_count],
        "inventory": { "total": total_count, "shown": shown_count, "truncated": shown_count < total_count, "displayLimit": DISPLAY_LIMIT },
        "limits": { "capsuleBytes": MAX_PATCH_BYTES, "inventory": MAX_CAPSULES, "directoryEntries": MAX_ENTRIES },
    }))
}

pub fn save_plugin_capsule(context: &Context, arguments: SaveArguments) -> Result<Reply> {
    let capsule_store = CapsuleStore::from_directory(context.resolve_path(&arguments.store_directory)?);
    let capture = capsule::capture_patch(&context.resolve_path(&arguments.directory)?, &context.operation)?;
    context.request_write_permission()?;
    let result = capsule_store.save_capsule(capture, &context.operation)?;
    let mut text = format!("Git undo capsule saved: {}", result.name);
    for file in result.skipped.iter().take(DISPLAY_LIMIT) {
        text += &format!("\nNot captured: {} ({})", escape_text(&file.path), escape_text(&file.reason));
    }
    if result.skipped.len() > DISPLAY_LIMIT {
        text += &format!("\nNot captured: {} more", result.skipped.len() - DISPLAY_LIMIT);
    }
    Reply::from_value(
        json!({ "text": text, "written": true, "name": result.name, "bytes": result.bytes, "files": result.files }),
    )
}

pub fn restore_plugin_capsule(context: &Context, arguments: RestoreArguments) -> Result<Reply> {
    let RestoreArguments { directory, store_directory, name } = arguments;
    let patch = CapsuleStore::from_directory(context.resolve_path(&store_directory)?).read_capsule(&name)?;
    let (byte_count, file_count) = (patch.len(), count_files(&patch)?);
    let request = Request::Capsule { name: name.clone(), patch, is_forward: false };
    let project =
        Project::open_workspace(&context.resolve_path(&directory)?, &context.get_default_options()?)?;
    let outcome =
        project.plan_and_apply(&request, &context.operation, &mut |_| context.request_write_permission())?;
    if let Some(unrestored) = outcome.unrestored.iter().find(|unrestored| unrestored.incomplete) {
        let message =
            format!("The capsule was restored only in part; {}: {}", unrestored.path, unrestored.detail);
        return Err(Error::new(ErrorCode::Incomplete, message, Hint::UndoPartialCapsule));
    }
    let text = format!("Git undo capsule restored: {name}");
    Reply::from_value(
        json!({ "text": text, "written": true, "name": name, "bytes": byte_count, "files": file_count }),
    )
}
