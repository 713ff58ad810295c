//! Compares the analysis with what bash does. Every generated path is below `~/p` or `~/s` of a temporary home.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::read_to_string;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use fastrand::Rng;

use super::Sandbox;
use crate::shell::{Dialect, Effect, Target};

const CASE_COUNT: u64 = 150;
const SET_UP: &str = r#"ln -s ../s/d link; ln -s ../s/a.txt flink; ln -s . src/loop; echo 1 > 'x y'; echo 2 > é; echo 3 > '[z]'"#;
const PATHS: &str = r#"a.txt|b.txt|new|src|src/|src/m.rs|./.env|'x y'|x\ y|"[z]"|?|*.txt|[ab].*|.e*|src/*|src/*/*/m.rs|{a,b}.txt|link|link/|link/*|link/../a.txt|flink|../s/d|../s/*.txt|~/s/a.txt|~/s/{d,new}|"$HOME/s/d"|"$V"|$V|"${D}"/n.md|"$D"/*|"$(pwd)/b.txt"|"${U:-a.txt}"|'$V'"#;
const COMMANDS: &str = "rm -f @ @|rm -rf @|rm -r -- @|mv @ @|mv -f @ @|cp @ @|cp -R @ @|ln -sf @ @|echo x > @|echo x >> @|\
    echo x ¦ tee @|sed -i.bak s/./x/ @|dd if=/dev/null of=new|mkdir -p @|touch @|find @ -name '*.md' -delete|find @ -type f -exec rm {} +|\
    cat @|ls @|sed -n p @|echo rm @|for f in @; do rm -f \"$f\"; done|cd src|cd ~/s|cd missing|V=b.txt";
const WRAPPERS: &str = "@|@|@|(@)|{ @; }|true && @|if true; then @; fi|echo \"$(@)\"|(cd ~/s && @)";

fn pick_alternative(random: &mut Rng, alternatives: &'static str) -> &'static str {
    random.choice(alternatives.split('|').collect::<Vec<_>>()).unwrap()
}

fn generate_script(random: &mut Rng, command_count: usize) -> String {
    let mut script = "V='x y'; D=~/s/d".to_owned();
    for _ in 0..command_count {
        let mut command = pick_alternative(random, COMMANDS).replace('¦', "|");
        while command.contains('@') {
            command = command.replacen('@', pick_alternative(random, PATHS), 1);
        }
        script += &format!("\n{}", pick_alternative(random, WRAPPERS).replace('@', &command));
    }
    script
}

fn run_bash(home: &Path, script: &str) {
    let mut command = Command::new("bash");
    command.args(["-c", script]).current_dir(home.join("p")).env_clear().env("HOME", home);
    // macOS has no C.UTF-8.
    command
        .env("PATH", "/usr/bin:/bin")
        .env("LC_ALL", if cfg!(target_os = "macos") { "en_US.UTF-8" } else { "C.UTF-8" });
    command.stdin(Stdio::null()).output().unwrap();
}

/// Maps each path to a file's content or a symlink's text, or to `None` for a directory.
fn read_tree(directory: &Path) -> BTreeMap<PathBuf, Option<String>> {
    let mut tree = BTreeMap::new();
    for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let content = path
            .read_link()
            .map(|text| format!("-> {}", text.display()))
            .or_else(|_| fs::read_to_string(&path))
            .ok();
        if content.is_none() {
            tree.extend(read_tree(&path));
        }
        tree.insert(path, content);
    }
    tree
}

/// The path that `target` stands for, with the symlinks of the current tree resolved.
fn resolve_target(target: &Target) -> PathBuf {
    let resolve_ancestor =
        |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(target.path.strip_prefix(ancestor).ok()?));
    target.path.ancestors().skip(usize::from(!target.follows_symlink)).find_map(resolve_ancestor).unwrap()
}

#[test]
fn targets_cover_what_bash_changes() {
    let mut changed_count = 0;
    for seed in 0..CASE_COUNT {
        let mut sandbox = Sandbox::new();
        sandbox.home = sandbox.home.canonicalize().unwrap();
        run_bash(&sandbox.home, SET_UP);
        let command_count = 1 + seed as usize % 3;
        let script = generate_script(&mut Rng::with_seed(seed), command_count);
        let analysis = sandbox.analyze(&script, Dialect::Bash);
        let targets: Vec<_> =
            analysis.targets.iter().map(|target| (target, resolve_target(target))).collect();
        let is_covered = |path: &Path, accepts_effect: fn(Effect) -> bool| {
            targets.iter().filter(|(target, _)| accepts_effect(target.effect)).any(|(target, root)| {
                let is_recursive = !matches!(target.effect, Effect::Unlink | Effect::Overwrite);
                path == root || is_recursive && path.starts_with(root)
            })
        };
        let before = read_tree(&sandbox.home);
        let files = before.keys().filter(|path| path.is_file() && !path.is_symlink());
        let open_files: Vec<_> = files.map(|path| (path, File::open(path).unwrap())).collect();
        run_bash(&sandbox.home, &script);
        let after = read_tree(&sandbox.home);

        let case = format!("seed {seed}:\n{script}\n{}", sandbox.format_analysis(&analysis));
        changed_count += u64::from(before != after);
        for (path, _) in before.iter().filter(|(path, content)| after.get(*path) != Some(content)) {
            assert!(is_covered(path, |effect| effect != Effect::Create), "lost {path:?}, {case}");
        }
        // A hard link doesn't preserve a file that is written in place.
        for (path, file) in open_files {
            let is_overwrite = |effect| matches!(effect, Effect::Overwrite | Effect::OverwriteMatches);
            assert!(
                read_to_string(file).ok() == before[path] || is_covered(path, is_overwrite),
                "wrote {path:?}, {case}"
            );
        }
        for path in after.keys().filter(|path| !before.contains_key(*path) && !analysis.has_unknown_effects) {
            assert!(
                path.ancestors().any(|ancestor| is_covered(ancestor, |_| true)),
                "created {path:?}, {case}"
            );
        }
        for (target, root) in targets.iter().filter(|_| command_count == 1) {
            // `-type f` counts as no filter, though it spares symlinks.
            let is_certain =
                target.effect == Effect::DeleteTree && !target.is_guess && !script.contains("-type f");
            assert!(!is_certain || !matches!(after.get(root), Some(Some(_))), "kept {target:?}, {case}");
        }
    }
    assert!(changed_count > CASE_COUNT / 3, "only {changed_count} scripts changed a file");
}
