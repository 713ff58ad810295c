//! Only `differential` executes commands. The others are analyzed and never run.

mod bash;
#[cfg(unix)]
mod differential;
mod limits;
mod read_only;
mod windows;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Analysis, Context, Dialect, Effect, analyze_command};

/// A home directory with the project `p`, which is the working directory, and its sibling `s`.
struct Sandbox {
    _directory: TempDir,
    home: PathBuf,
    is_directory_guess: bool,
}

impl Sandbox {
    fn new() -> Sandbox {
        let directory = TempDir::new().unwrap();
        let home = directory.path().join("my home");
        for path in ["p/a.txt", "p/b.txt", "p/.env", "p/src/m.rs", "s/.git/HEAD", "s/a.txt", "s/d/n.md"] {
            fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
            fs::write(home.join(path), path).unwrap();
        }
        Sandbox { _directory: directory, home, is_directory_guess: false }
    }

    fn analyze(&self, source: &str, dialect: Dialect) -> Analysis {
        let get_variable = |name: &str| {
            matches!(name, "HOME" | "USERPROFILE").then(|| self.home.to_str().unwrap().to_owned())
        };
        let directory = self.home.join("p");
        let context = Context {
            directory: &directory,
            is_directory_guess: self.is_directory_guess,
            get_variable: &get_variable,
        };
        analyze_command(source, dialect, &context)
    }

    /// Formats each target as `Effect path`, with `?` after a guess, and `unknown` last for unknown effects.
    fn format_analysis(&self, analysis: &Analysis) -> String {
        let targets = analysis.targets.iter().map(|target| {
            let path = target
                .path
                .strip_prefix(&self.home)
                .map_or(target.path.clone(), |path| Path::new("~").join(path));
            let path = path.to_str().unwrap().replace('\\', "/");
            format!(
                "{:?} {}{}",
                target.effect,
                path.trim_end_matches('/'),
                if target.is_guess { "?" } else { "" }
            )
        });
        targets.chain(analysis.has_unknown_effects.then(|| "unknown".into())).collect::<Vec<_>>().join(", ")
    }

    /// Each line of `table` is `source => formatted analysis`. `⏎` stands for a newline.
    fn assert_analyses(&self, dialect: Dialect, table: &str) {
        assert_rows(table, |row| {
            let (source, expected) = row.split_once(" => ").unwrap();
            let actual = self.format_analysis(&self.analyze(source, dialect));
            (actual != expected).then_some(actual)
        });
    }

    /// Asserts whether each line of `table` certainly deletes all of the home directory or of an ancestor.
    fn assert_deletes_home(&self, dialect: Dialect, expected: bool, table: &str) {
        assert_rows(table, |source| {
            let analysis = self.analyze(source, dialect);
            let deletes_home = analysis.targets.iter().any(|target| {
                let path = target.wildcard_directory.as_ref().unwrap_or(&target.path);
                target.effect == Effect::DeleteTree && !target.is_guess && self.home.starts_with(path)
            });
            (deletes_home != expected).then(|| self.format_analysis(&analysis))
        });
    }

    fn assert_read_only(&self, dialect: Dialect, expected: bool, table: &str) {
        assert_rows(table, |source| {
            let analysis = self.analyze(source, dialect);
            (analysis.is_read_only() != expected).then(|| self.format_analysis(&analysis))
        });
    }
}

/// `find_mismatch` returns the actual result of a row that fails.
fn assert_rows(table: &str, find_mismatch: impl Fn(&str) -> Option<String>) {
    let rows = table.lines().map(str::trim).filter(|row| !row.is_empty());
    let format_failure =
        |row: &str| Some(format!("{row}\n    actual: {}", find_mismatch(&row.replace('⏎', "\n"))?));
    let failures: Vec<_> = rows.filter_map(format_failure).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
