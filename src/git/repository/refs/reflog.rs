//! Copies a ref's reflog, with its committers and times, between repositories.

use std::collections::BTreeMap;

use git2::{Oid, Signature, Time};

use super::{RefDatabase, RefTarget, convert_error, parse_object_id};
use crate::base::error::Result;

/// By ref name. Entries are oldest first.
pub type Reflogs = BTreeMap<String, Vec<ReflogEntry>>;

#[derive(Clone, Debug)]
pub struct ReflogEntry {
    id: Oid,
    name: String,
    email: String,
    time: Time,
    message: String,
}

impl ReflogEntry {
    /// Parses `<old id> <new id> <name> <<email>> <seconds> <+hhmm>\t<message>`.
    pub fn parse(line: &str) -> Option<ReflogEntry> {
        let (header, message) = line.split_once('\t').unwrap_or((line, ""));
        let (id, committer) = header.split_once(' ')?.1.split_once(' ')?;
        let (identity, time) = committer.rsplit_once("> ")?;
        let ((name, email), (seconds, zone)) = (identity.split_once('<')?, time.split_once(' ')?);
        let zone: i32 = zone.parse().ok()?;
        Some(ReflogEntry {
            id: parse_object_id(id)?,
            name: name.trim().into(),
            email: email.into(),
            time: Time::new(seconds.parse().ok()?, zone / 100 * 60 + zone % 100),
            message: message.into(),
        })
    }
}

impl RefDatabase {
    pub fn read_reflog(&self, name: &str) -> Result<Vec<ReflogEntry>> {
        // Reading a reflog that doesn't exist would create its file.
        if !self.0.reference_has_log(name).map_err(convert_error)? {
            return Ok(Vec::new());
        }
        let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let reflog = self.0.reflog(name).map_err(convert_error)?;
        let entries = reflog.iter().rev().map(|entry| ReflogEntry {
            id: entry.id_new(),
            name: decode(entry.committer().name_bytes()),
            email: decode(entry.committer().email_bytes()),
            time: entry.committer().when(),
            message: decode(entry.message_bytes().unwrap_or_default()),
        });
        Ok(entries.collect())
    }

    /// `write_ref`, after replacing the ref's reflog with its entry in `reflogs`. In that order, a repeat
    /// after a kill still finds the ref missing, and writes both.
    pub fn write_ref_with_log(
        &self,
        name: &str,
        target: Option<&RefTarget>,
        reflogs: &Reflogs,
    ) -> Result<()> {
        let entries = reflogs.get(name).filter(|entries| !entries.is_empty());
        let reflog_result = entries.map_or(Ok(()), |entries| self.write_reflog(name, entries));
        self.write_ref(name, target).and(reflog_result.map_err(convert_error))
    }

    fn write_reflog(&self, name: &str, entries: &[ReflogEntry]) -> std::result::Result<(), git2::Error> {
        let mut reflog = self.0.reflog(name)?;
        while !reflog.is_empty() {
            reflog.remove(0, false)?;
        }
        // `git fsck` rejects an entry whose commit is missing.
        for entry in entries.iter().filter(|entry| self.has_object(entry.id)) {
            // Git accepts an empty name or email, and libgit2 doesn't.
            let [committer, email] =
                [&entry.name, &entry.email].map(|text| if text.is_empty() { "unknown" } else { text });
            reflog.append(entry.id, &Signature::new(committer, email, &entry.time)?, Some(&entry.message))?;
        }
        reflog.write()
    }
}
