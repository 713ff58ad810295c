//! The allowlists behind command labels. An argument that no list accounts for is hidden.

/// What a command's next operand is known to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OperandKind {
    /// The program, which a wrapper such as `sudo` also takes as an operand.
    Program,
    Subcommand,
    /// A path, Git revision, package or build target.
    Name,
    /// One name, then unknown operands.
    ScriptName,
    /// The argument of `sh -c`.
    ShellSource,
    /// Output text, in which even a leading `-` or a path is data.
    Text,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct ProgramSyntax {
    pub first_operand: OperandKind,
    /// The short options that take no value.
    pub flags: &'static str,
    /// For a wrapper, the short options that take a value. After any other, its program can't be located.
    pub value_options: &'static str,
    /// The subcommands whose operands are names.
    pub name_subcommands: &'static str,
    /// Whether the first operand of the `run` subcommand is a script's name, not an argument.
    pub runs_scripts: bool,
    pub is_shell: bool,
    /// Whether `name=value` operands assign variables.
    pub takes_assignments: bool,
}

pub const UNKNOWN_PROGRAM: ProgramSyntax = ProgramSyntax {
    first_operand: OperandKind::Subcommand,
    flags: "",
    value_options: "",
    name_subcommands: "",
    runs_scripts: false,
    is_shell: false,
    takes_assignments: false,
};

const ALL_LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

pub fn get_program_syntax(program: &str) -> ProgramSyntax {
    let syntax = |first_operand, flags| ProgramSyntax { first_operand, flags, ..UNKNOWN_PROGRAM };
    let wrapper = |flags, value_options| ProgramSyntax {
        value_options,
        takes_assignments: true,
        ..syntax(OperandKind::Program, flags)
    };
    let with_subcommands =
        |flags, name_subcommands| ProgramSyntax { flags, name_subcommands, ..UNKNOWN_PROGRAM };
    match program.rsplit('/').next().unwrap_or(program) {
        "rm" | "rmdir" | "unlink" | "shred" | "trash" | "mv" | "cp" | "ln" | "mkdir" | "touch"
        | "truncate" | "chmod" | "chown" | "chgrp" | "cat" | "tee" | "head" | "tail" | "wc" | "ls"
        | "tree" | "du" | "stat" | "cd" | "pushd" | "gzip" | "gunzip" | "sort" | "uniq" | "cmp"
        | "rimraf" => syntax(OperandKind::Name, ALL_LETTERS),
        "echo" | "printf" | "print" | "yes" | "eval" => syntax(OperandKind::Text, ""),
        "export" | "declare" | "typeset" | "local" | "readonly" => {
            ProgramSyntax { takes_assignments: true, ..syntax(OperandKind::Unknown, "rx") }
        }
        "sh" | "bash" | "zsh" | "dash" | "ksh" => {
            ProgramSyntax { is_shell: true, ..syntax(OperandKind::ScriptName, "ceilux") }
        }
        "source" | "." => syntax(OperandKind::ScriptName, ""),
        "sudo" | "doas" => wrapper("EHn", "ugp"),
        "env" => wrapper("i", "uC"),
        "xargs" => wrapper("0rt", "nIP"),
        "npx" | "bunx" | "uvx" => wrapper("y", "p"),
        "timeout" | "nice" | "nohup" | "time" | "exec" | "command" => wrapper("v", "nks"),
        "git" => with_subcommands(
            "aAbBdDfnpqruvxX",
            "add apply branch checkout cherry-pick clean diff log merge mv rebase reset restore revert rm show switch",
        ),
        "npm" | "pnpm" | "yarn" | "bun" | "uv" => ProgramSyntax {
            runs_scripts: true,
            ..with_subcommands("DgqSUy", "add i install remove uninstall")
        },
        "pip" | "pip3" | "cargo" => with_subcommands("qU", "add install remove uninstall"),
        "python" | "python3" => syntax(OperandKind::Subcommand, "mu"),
        "make" | "just" => syntax(OperandKind::ScriptName, "Bks"),
        "grep" | "rg" => syntax(OperandKind::Unknown, "cEFHilnoqRvw"),
        "sed" => syntax(OperandKind::Unknown, "Enr"),
        "tar" => syntax(OperandKind::Unknown, "cjJtvxz"),
        "curl" => syntax(OperandKind::Unknown, "fikILOsSv"),
        "rsync" => syntax(OperandKind::Unknown, "ahnPrvz"),
        _ => UNKNOWN_PROGRAM,
    }
}

/// Whether `word` is in the space-separated `list`.
pub fn contains_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

/// Public words, so showing one in a subcommand's position discloses nothing.
pub const SUBCOMMANDS: &str = "add am apply audit auth bench bisect black blame branch build cache check checkout \
    cherry-pick ci clean clear clippy clone commit compile compose config container cp create db delete deploy \
    destroy dev diff dlx doc down drop dump eslint exec export fetch fix fmt format gc gen generate get grep i \
    image import init install issue lint list log login logout logs ls merge migrate mod mv new pack pip plan pop \
    pr prettier prune ps publish pull push pytest rebase reflog release remote remove reset restart restore revert \
    rm ruff run save secret seed serve set show start stash status stop submodule switch sync system tag test tidy \
    tsc typecheck uninstall unittest up update upgrade venv version vet view volume watch workspace worktree";

/// The operands of these subcommands are values, even if they equal a word of `SUBCOMMANDS`.
pub const VALUE_SUBCOMMANDS: &str = "add create grep login save set";

/// Long options that take no separate value in the programs that have them.
pub const LONG_FLAGS: &str = "--all --amend --cached --check --dry-run --fix --force --global --hard --mixed \
    --no-pager --quiet --recursive --release --save-dev --silent --soft --staged --verbose --write --yes";

/// Options that are a word after one `-`, as `find` has them.
pub const SINGLE_DASH_OPTIONS: &str = "-auto-approve -delete -empty -exec -iname -maxdepth -mindepth -mtime -name -not -path -print -print0 -prune -type";

pub const FILE_EXTENSIONS: &str = "bak c cc cfg cjs conf cpp cs css csv dart db env ex exs gif go gradle gz h hpp \
    html ini ipynb java jpeg jpg js json jsonl jsx kt lock log lua md mdx mjs mod mts patch pdf pem php pl png \
    prisma proto py rb rs rst scss sh sql sqlite svelte svg swift tar tf tgz tmp toml ts tsx txt vue xml yaml yml zip";

/// Conventional file and directory names, as the first component of a path.
pub const CONVENTIONAL_PATHS: &str = ". .. ~ .env .env.development .env.example .env.local .env.production \
    .env.test .git .gitignore .npmrc Dockerfile Makefile build dist docs lib node_modules packages src tests";
