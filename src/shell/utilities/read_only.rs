//! The programs that can't write a file. A read-only command skips its checkpoint, so any doubt means `false`.

use super::options::{Options, may_hide_option};
use super::sed;
use crate::shell::analyzer::argument::Argument;
use crate::shell::programs::contains_word;

/// No argument makes these write a file or run a program.
const READ_ONLY_PROGRAMS: &str = ": [ test true false echo printf pwd sleep wait ls cat tac head tail wc nl od \
    hexdump strings grep egrep fgrep cut tr paste join comm cmp diff column fold fmt expand rev seq expr basename \
    dirname realpath readlink stat du df which whereis type whoami id groups uname arch nproc uptime free ps pgrep \
    printenv locale getconf jq cksum md5 md5sum shasum sha1sum sha256sum sha512sum b2sum zcat findstr where";
/// `PROGRAM --version` prints only. Package managers and version shims are absent, as they may install files.
const VERSIONED_PROGRAMS: &str = "node python python3 ruby perl gcc g++ cc clang make cmake bash zsh rg";

pub fn is_read_only(name: &str, arguments: &[Argument]) -> bool {
    if contains_word(READ_ONLY_PROGRAMS, name) {
        return true;
    }
    if may_hide_option(arguments) {
        return false;
    }
    let lacks_options = |value_options, names| !Options::parse(arguments, value_options).has_any(names);
    // A glob can expand to a second operand, which is the output file.
    let has_one_operand = |value_options| match Options::parse(arguments, value_options).operands.as_slice() {
        [operand] => operand.as_literal().is_some() && operand.pattern.is_none(),
        operands => operands.is_empty(),
    };
    match name {
        "rg" => !arguments.iter().any(|argument| {
            contains_word("--pre --hostname-bin", argument.text.split('=').next().unwrap_or_default())
        }),
        "fd" | "fdfind" => lacks_options("-e -t -E -d", "-x -X --exec --exec-batch"),
        // Windows's `sort` writes with `/o`.
        "sort"
            if arguments
                .iter()
                .any(|argument| contains_word("/o /output", &argument.text.to_ascii_lowercase())) =>
        {
            false
        }
        "sort" => lacks_options("-k -t -S", "-o -T --output --temporary-directory --compress-program"),
        "tree" => lacks_options("", "-o -R"),
        "file" => lacks_options("", "-C --compile"),
        "base64" => lacks_options("", "-o --output"),
        "date" => lacks_options("-d -r -I", "-s --set"),
        "hostname" => arguments.is_empty(),
        "uniq" => has_one_operand("-f -s -w"),
        "xxd" => {
            has_one_operand("-l -s -c -g")
                && Options::parse(arguments, "-l -s -c -g").has_only("-l -s -c -g -p -u -b")
        }
        "sed" | "gsed" => {
            let invocation = sed::parse_invocation(arguments);
            invocation.has_only_edits && !invocation.is_in_place
        }
        "awk" | "gawk" | "mawk" => {
            let options = Options::parse_leading(arguments, "-F -v");
            options.has_only("-F -v")
                && options.operands.first().and_then(Argument::as_literal).is_some_and(is_read_only_awk)
        }
        _ => {
            contains_word(VERSIONED_PROGRAMS, name)
                && matches!(arguments, [only] if only.as_literal() == Some("--version"))
        }
    }
}

/// `>` and `|` redirect only in a `print` statement or before `getline`.
fn is_read_only_awk(program: &str) -> bool {
    let from_print = program.find("print").map_or("", |index| &program[index..]);
    !from_print.replace(">=", "").replace("||", "").contains(['>', '|'])
        && !["system", "getline", "@", "\\\n"].iter().any(|syntax| program.contains(syntax))
}
