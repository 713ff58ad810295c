//! Quoting for hook commands. No library does it, so that no upgrade changes a command's text.

/// PowerShell treats the typographic single quotes like the ASCII one.
const POWERSHELL_QUOTES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201a}', '\u{201b}'];

/// The shell in which a host runs hook commands.
#[derive(Clone, Copy, PartialEq)]
pub enum HookShell {
    Posix,
    /// Windows PowerShell 5.1 or PowerShell 7.
    PowerShell,
}

impl HookShell {
    pub const NATIVE: HookShell = if cfg!(windows) { HookShell::PowerShell } else { HookShell::Posix };

    /// The `shell` property of a handler, for a host whose default on Windows is Git Bash or cmd.
    pub fn get_setting(self) -> Option<&'static str> {
        (self == HookShell::PowerShell).then_some("powershell")
    }

    /// A quote follows each `$`, because Gemini CLI and Qwen Code expand variables in their settings.
    pub fn quote_argument(self, argument: &str) -> String {
        if self == HookShell::Posix {
            return format!("'{}'", argument.replace('\'', r"'\''").replace('$', "$''"));
        }
        let double_quote = |text: String, quote| text.replace(quote, &format!("{quote}{quote}"));
        let escaped = POWERSHELL_QUOTES.into_iter().fold(argument.into(), double_quote);
        match escaped.contains('$') {
            true => format!("('{}')", escaped.replace('$', "$' + '")),
            false => format!("'{escaped}'"),
        }
    }
}
