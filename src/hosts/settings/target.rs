//! One file of an installation: its state, and the changes that install and uninstall it. Nothing here writes.

use std::fs;
use std::path::PathBuf;

use anyhow::anyhow;

use super::change::{FileAction, PlannedChange, ReceiptAction};
use super::editor::{BOM, EditResult, Editor};
use super::environment::{InstallEnvironment, is_package_directory};
use super::json;
use super::receipt::{Receipt, hash_bytes};
use crate::api::ChangeKind;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;

pub struct InstallTarget {
    pub path: PathBuf,
    pub kind: TargetKind,
}

pub enum TargetKind {
    TextFile(Box<dyn Editor>),
    /// A symlink to the npm package.
    PackageLink {
        /// Whether the user's own settings depend on the link, so that `uninstall` keeps it.
        is_shared: bool,
    },
}

#[derive(PartialEq)]
pub enum InstallState {
    Missing,
    Outdated,
    Current,
}

impl InstallTarget {
    pub fn from_editor(path: PathBuf, editor: impl Editor + 'static) -> InstallTarget {
        InstallTarget { path, kind: TargetKind::TextFile(Box::new(editor)) }
    }

    /// Whether this is a settings file that currently registers rewind's hooks or plugin.
    pub fn has_hooks(&self) -> bool {
        matches!(&self.kind, TargetKind::TextFile(editor) if editor.registers_hooks())
            && self.is_installed().unwrap_or(false)
    }

    pub fn list_defects(&self) -> Result<Vec<String>> {
        let TargetKind::TextFile(editor) = &self.kind else { return Ok(Vec::new()) };
        Ok(editor.list_defects(self.read_text()?.unwrap_or_default().trim_start_matches(BOM)))
    }

    pub fn get_state(&self, environment: &InstallEnvironment) -> Result<InstallState> {
        Ok(match self.is_installed()? {
            false => InstallState::Missing,
            true if self.plan_install(environment)?.is_some() => InstallState::Outdated,
            true => InstallState::Current,
        })
    }

    /// `None` if the target is up to date.
    pub fn plan_install(&self, environment: &InstallEnvironment) -> Result<Option<PlannedChange>> {
        let path = self.path.clone();
        let receipt_path = Receipt::get_path(&environment.home, &path);
        let previous_receipt = Receipt::read(&receipt_path);
        let missing_count = path.ancestors().skip(1).take_while(|directory| !directory.exists()).count();
        let previous_count = previous_receipt.as_ref().map_or(0, |receipt| receipt.created_directory_count);
        let mut receipt =
            Receipt { created_directory_count: missing_count.max(previous_count), ..Receipt::default() };
        let file_action = match &self.kind {
            TargetKind::TextFile(editor) => {
                let current_text = self.read_text()?;
                let new_text = self.edit_text(current_text.as_deref().unwrap_or_default(), |text| {
                    editor.add_entries(text)
                })?;
                if let Some(current_text) = current_text {
                    if current_text == new_text {
                        return Ok(None);
                    }
                    receipt.original_text = self.compute_original_text(
                        editor.as_ref(),
                        &current_text,
                        previous_receipt.as_ref(),
                    )?;
                }
                receipt.installed_hash = hash_bytes(new_text.as_bytes());
                FileAction::Write(new_text)
            }
            TargetKind::PackageLink { .. } => {
                let package_directory = environment.find_package_directory()?;
                let is_package_copy = !path.is_symlink() && is_package_directory(&path);
                if is_package_copy || fs::read_link(&path).is_ok_and(|target| target == package_directory) {
                    return Ok(None);
                }
                FileAction::CreateSymlink(package_directory)
            }
        };
        let kind = if path.symlink_metadata().is_ok() { ChangeKind::Change } else { ChangeKind::Add };
        let receipt_action = ReceiptAction::Write(receipt);
        Ok(Some(PlannedChange { path, kind, file_action, receipt_path, receipt_action }))
    }

    /// `None` if there is nothing to remove.
    pub fn plan_uninstall(&self, environment: &InstallEnvironment) -> Result<Option<PlannedChange>> {
        let path = self.path.clone();
        let receipt_path = Receipt::get_path(&environment.home, &path);
        let receipt = Receipt::read(&receipt_path);
        let (kind, file_action) = match &self.kind {
            TargetKind::TextFile(editor) => {
                let Some(current_text) = self.read_text()? else { return Ok(None) };
                match self.compute_original_text(editor.as_ref(), &current_text, receipt.as_ref())? {
                    Some(text) if text == current_text => return Ok(None),
                    Some(text) => (ChangeKind::Change, FileAction::Write(text)),
                    None => (ChangeKind::Delete, FileAction::Remove),
                }
            }
            TargetKind::PackageLink { is_shared: false } if path.is_symlink() => {
                (ChangeKind::Delete, FileAction::Remove)
            }
            TargetKind::PackageLink { .. } => return Ok(None),
        };
        let created_directory_count = receipt.map_or(0, |receipt| receipt.created_directory_count);
        let receipt_action = ReceiptAction::Remove { created_directory_count };
        Ok(Some(PlannedChange { path, kind, file_action, receipt_path, receipt_action }))
    }

    fn is_installed(&self) -> Result<bool> {
        Ok(match &self.kind {
            TargetKind::TextFile(editor) => {
                let current_text = self.read_text()?.unwrap_or_default();
                self.edit_text(&current_text, |text| editor.remove_entries(text))? != current_text
            }
            TargetKind::PackageLink { .. } => self.path.symlink_metadata().is_ok(),
        })
    }

    /// The file's text without rewind's entries. `None` if the file wouldn't exist without them.
    fn compute_original_text(
        &self,
        editor: &dyn Editor,
        current_text: &str,
        receipt: Option<&Receipt>,
    ) -> Result<Option<String>> {
        if let Some(receipt) = receipt
            && receipt.installed_hash == hash_bytes(current_text.as_bytes())
        {
            return Ok(receipt.original_text.clone());
        }
        let text = self.edit_text(current_text, |text| editor.remove_entries(text))?;
        let is_created_by_install =
            receipt.map_or(text.is_empty(), |receipt| receipt.original_text.is_none());
        Ok((text == current_text || !is_created_by_install || !json::is_empty(&text)).then_some(text))
    }

    /// `None` if the file doesn't exist.
    fn read_text(&self) -> Result<Option<String>> {
        let bytes = ignore_not_found(fs::read(&self.path)).with_io_context("read", &self.path)?;
        let text = bytes.map(String::from_utf8).transpose();
        text.map_err(|_| self.create_edit_error(anyhow!("it isn't UTF-8 text")))
    }

    /// Applies `edit` to `text`, preserving a byte-order mark.
    fn edit_text(&self, text: &str, edit: impl FnOnce(&str) -> EditResult) -> Result<String> {
        let (bom, body) = text.strip_prefix(BOM).map_or(("", text), |body| (BOM, body));
        edit(body).map(|body| format!("{bom}{body}")).map_err(|error| self.create_edit_error(error))
    }

    fn create_edit_error(&self, source: anyhow::Error) -> Error {
        let message = format!("Can't edit {}: {source}.", self.path.display());
        Error::new(ErrorCode::Settings, message, Hint::FixSettingsThenRetry).with_source(source)
    }
}
