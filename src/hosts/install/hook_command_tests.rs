//! The hook commands of every host, for the shells of every platform.

use crate::hosts::executable::get_copy_path;
use crate::hosts::registry::find_host;
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::hook_command::{format_hook_command, is_hook_command};
use crate::hosts::settings::hook_shell::HookShell;
use crate::hosts::settings::json;
use crate::hosts::settings::target::TargetKind;
use crate::project::ProjectOptions;

fn create_environment(home: &str, hook_shell: HookShell) -> InstallEnvironment {
    let options = ProjectOptions::new(None, [Some("/nonexistent"), None]);
    let mut environment = InstallEnvironment::new(&options).unwrap();
    (environment.home, environment.hook_shell) = (home.into(), hook_shell);
    environment
}

#[test]
fn special_characters_are_quoted_and_recognized() {
    for (shell, home, expected) in [
        (HookShell::Posix, "/home/it's $a", r"'/home/it'\''s $''a'"),
        (HookShell::PowerShell, r"C:\Users\A B & %C%", r"'C:\Users\A B & %C%'"),
        (HookShell::PowerShell, "C:\\O'Neil \u{2019}", "'C:\\O''Neil \u{2019}\u{2019}'"),
        (HookShell::PowerShell, r"C:\$PATH", r"('C:\$' + 'PATH')"),
    ] {
        let command = format_hook_command("qwen", &create_environment(home, shell)).unwrap();
        assert_eq!(command.split_once(" hook qwen --home ").unwrap().1, expected);
        assert!(is_hook_command(&command, "qwen") && !is_hook_command(&command, "codex"), "{command}");
    }
    assert!(!is_hook_command(r"& 'C:\other.exe' hook qwen --home 'C:\'", "qwen"));
}

#[test]
fn windows_settings_call_executable_through_powershell() {
    let home = r"C:\Users\A B\.rewind";
    let environment = create_environment(home, HookShell::PowerShell);
    for (host_name, handler_pointer, shell_setting) in [
        ("codex", "/hooks/PreToolUse/0/hooks/0", None),
        ("claude", "/hooks/PreToolUse/0/hooks/0", Some("powershell")),
        ("gemini", "/hooks/BeforeTool/0/hooks/0", None),
        ("qwen", "/hooks/PreToolUse/0/hooks/0", Some("powershell")),
        ("copilot", "/hooks/PreToolUse/0", None),
        ("cursor", "/hooks/preToolUse/0", None),
    ] {
        let targets = find_host(host_name).unwrap().list_install_targets(&environment).unwrap();
        let TargetKind::TextFile(editor) = &targets[0].kind else {
            panic!("{host_name} has no settings file")
        };
        let text = editor.add_entries("").unwrap();
        let settings: serde_json::Value = serde_json::from_str(&text).unwrap();
        let handler = settings.pointer(handler_pointer).unwrap();
        let call = format!("& '{}' hook {host_name} --home '{home}'", get_copy_path(home.as_ref()).display());
        let suffix = handler["command"].as_str().unwrap().strip_prefix(&call).unwrap();
        // Windows PowerShell 5.1 has no `||`.
        match host_name {
            "copilot" => assert!(suffix.ends_with("; exit 0") && !suffix.contains(['|', '"']), "{suffix}"),
            _ => assert_eq!(suffix, "", "{host_name}"),
        }
        assert_eq!(handler["shell"].as_str(), shell_setting, "{host_name}");
        assert_eq!(editor.add_entries(&text).unwrap(), text, "{host_name}");
        assert!(json::is_empty(&editor.remove_entries(&text).unwrap()), "{host_name}");
    }
}
