//! The skill that gives the chat command autocompletion. The hook intercepts the command, so a model reads the
//! skill only if the hook isn't running.

use std::fs;
use std::path::{Path, PathBuf};

use super::generated_file::{GeneratedFile, MARKER};
use super::target::InstallTarget;
use crate::api::SetupNote;

const SKILL_FILE_NAME: &str = "SKILL.md";

pub struct Skill {
    /// A one-character prefix and the skill's name, such as `$rewind`.
    pub chat_command: &'static str,
    /// Additional lines of YAML front matter.
    pub front_matter: &'static str,
    /// The relative path and the content of each additional YAML file.
    pub extra_files: &'static [(&'static str, &'static str)],
}

impl Skill {
    /// Empty if a third party's skill in `settings_directory` has the same name.
    pub fn list_install_targets(&self, settings_directory: &Path) -> Vec<InstallTarget> {
        let directory = get_skill_directory(settings_directory, self.chat_command);
        let mut files = vec![(directory.join(SKILL_FILE_NAME), self.format_skill_file())];
        for (relative_path, content) in self.extra_files {
            files.push((directory.join(relative_path), format!("# {MARKER}\n{content}")));
        }
        if files.iter().any(|(path, _)| is_third_party_file(path)) {
            return Vec::new();
        }
        files
            .into_iter()
            .map(|(path, content)| {
                InstallTarget::from_editor(path, GeneratedFile { content, registers_hooks: false })
            })
            .collect()
    }

    fn format_skill_file(&self) -> String {
        let Skill { chat_command: command, front_matter, .. } = self;
        let name = get_skill_name(command);
        format!(
            "---\n# {MARKER}\nname: {name}\n\
             description: Undo what the agent did to files. Try list, diff N, restore N, undo or help.\n\
             {front_matter}---\n\n\
             rewind's prompt hook answers a prompt that begins with `{command}`. Don't act on it yourself, and \
             don't change any file for it. Tell the user to begin the prompt with `{command}` and, if they did, \
             that the hook isn't running: `rewind doctor` in a terminal says why.\n"
        )
    }
}

/// Returns a note if `settings_directory` contains a third party's skill with the name of `chat_command`.
pub fn find_skill_conflict(settings_directory: &Path, chat_command: &str) -> Option<SetupNote> {
    let path = get_skill_directory(settings_directory, chat_command).join(SKILL_FILE_NAME);
    is_third_party_file(&path)
        .then(|| SetupNote::SkillConflict { path: path.display().to_string(), command: chat_command.into() })
}

fn get_skill_name(chat_command: &str) -> &str {
    &chat_command[1..]
}

fn get_skill_directory(settings_directory: &Path, chat_command: &str) -> PathBuf {
    settings_directory.join("skills").join(get_skill_name(chat_command))
}

fn is_third_party_file(path: &Path) -> bool {
    path.exists() && !fs::read_to_string(path).is_ok_and(|text| text.contains(MARKER))
}
