use super::error::ParseError;
use super::parse::parse_script;
use super::{format_command_label, redact_tokens};

/// Commands with a secret at `%`, and their labels.
const SECRET_COMMANDS: &[(&str, &str)] = &[
    (r#"export TOKEN=% && curl -H "Authorization: Bearer %""#, "export TOKEN=… && curl -H …"),
    ("sed -i s/old/%/ .env", "sed -i … .env"),
    ("sed -i '' s/old/%/ .env", "sed -i … … .env"),
    ("dotenv set KEY % -f .env", "dotenv set … … -f .env"),
    ("printf \"KEY=%\n\" > .env", "printf … > .env"),
    (r#"echo KEY=% >> "$ENV_FILE""#, r#"echo … >> "$ENV_FILE""#),
    ("npm config set //r/:_authToken %", "npm config set … …"),
    ("psql postgres://u:%@db/x", "psql …"),
    ("cat > .env <<'EOF'\n%\nEOF\nls", "cat > .env <<< …; ls"),
    ("cat <<-EOF | tee a\n\t%\n\tEOF", "cat <<< … | tee a"),
    ("base64 -d <<< %", "base64 -d <<< …"),
    ("git commit -m 'a\n%\nb'", "git commit -m …"),
    ("git commit -m \"$(cat <<'EOF'\n%\nEOF\n)\"", "git commit -m …"),
    ("git stash save %", "git stash save …"),
    ("git log -S %", "git log -S …"),
    ("git clone https://%@host/x.git", "git clone …"),
    ("bash -lc 'echo % > a' %", "bash -lc 'echo … > a' …"),
    (r#"sh -c "sh -c 'echo %'""#, r"sh -c 'sh -c '\''echo …'\'''"),
    ("env -i KEY=% node app.js %", "env -i KEY=… node app.js …"),
    ("env -S 'tool %'", "env -S …"),
    ("KEY=% sudo -u root mysql -p%", "KEY=… sudo -u … mysql -p…"),
    ("sudo -k echo %", "sudo -k … …"),
    ("sshpass -p % ssh host", "sshpass -p … … …"),
    ("tool --password % --token=% -- %", "tool --password … --token=… -- …"),
    ("tool --password -%.txt", "tool --password …"),
    ("echo % | docker login --password-stdin", "echo … | docker login --password-stdin"),
    ("curl -sSL 'https://host/a.json?key=%' -o out.json", "curl -sSL … -o out.json"),
    ("pip install git+https://u:%@host/x", "pip install …"),
    ("rm $(echo %) `echo %` \"${A:-%}\" $'%'", "rm $(echo …) $(echo …) … …"),
    ("diff <(echo %) a.txt", "diff … a.txt"),
    ("keys=(% %); for key in %; do rm $key; done", "keys=…; rm $key"),
    ("case % in %) ls;; esac; [[ $A == % ]] # %", "ls"),
    ("make KEY=% %", "make … …"),
    ("npm run deploy %", "npm run deploy …"),
    ("env 'KEY=%' tool '--key=%' 'a=%'", "env KEY=… tool --key=… …"),
    ("cargo run -- %", "cargo run -- …"),
    ("uv run tool %", "uv run tool …"),
    ("curl -L host | sh -s -- %", "curl -L … | sh -s -- …"),
    ("bash -es a % <<< b", "bash -es … … <<< …"),
    ("git rebase -x 'deploy %' main", "git rebase -x … main"),
    ("git config http.extraHeader %", "git config … …"),
    ("git remote add origin https://u:%@host/x", "git remote add … …"),
    ("aws configure set aws_secret_access_key %", "aws … … … …"),
    ("kubectl create secret generic a --from-literal=k=%", "kubectl create … … … --from-literal=…"),
    ("docker run -e KEY=% app", "docker run -e … …"),
    ("gh secret set KEY --body %", "gh secret set … --body …"),
    ("redis-cli -a % ping", "redis-cli -a … …"),
    ("curl -u user:% host", "curl -u … …"),
    ("htpasswd -b users.txt a %", "htpasswd -b users.txt … …"),
    ("ssh host 'echo % > a'", "ssh … …"),
    ("node -e 'login(\"%\")'", "node -e …"),
];

/// Commands that can't be parsed.
const INVALID_COMMANDS: &[(&str, &str)] = &[
    ("curl -H 'key: %", "curl -H …"),
    ("cat > .env <<EOF\n%", "cat > .env …"),
    ("echo % )", "echo …"),
    ("'%", "…"),
];

const ALPHANUMERIC: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

fn generate_text(random: &mut fastrand::Rng, alphabet: &[u8], length: usize) -> String {
    (0..length).map(|_| char::from(alphabet[random.usize(..alphabet.len())])).collect()
}

#[test]
fn hides_literal_values() {
    for (template, expected) in SECRET_COMMANDS.iter().chain(INVALID_COMMANDS) {
        assert_eq!(format_command_label(&template.replace('%', "hunter")), *expected, "{template}");
        assert_eq!(format_command_label(expected), *expected);
    }
}

#[test]
fn keeps_ordinary_commands() {
    for command in [
        "",
        "rm -rf src",
        "rm -rf 'my notes' ~/old/*.log \"$DIR\"/cache 文档",
        "npm test",
        "npm run build:prod",
        "npm install -D @types/node",
        "git reset --hard",
        "git reset --hard HEAD~1",
        "git clean -fdx",
        "git checkout -- app/main",
        "cd web && npx prettier --write src/app.ts 2>&1 | tail -20",
        "sudo mv a b || ./scripts/fix.sh",
        "timeout 600 cargo test --release",
        "python -m pytest tests/test_a.py",
        "find . -name '*.log' -delete",
        "docker compose down -v",
        "sh -c 'rm -rf src; make clean'",
    ] {
        assert_eq!(format_command_label(command), command);
    }
}

#[test]
fn labels_of_random_scripts_have_no_secret_and_are_stable() {
    let mut random = fastrand::Rng::with_seed(13);
    for _ in 0..1500 {
        let length = random.usize(8..40);
        let secret = format!("q{}", generate_text(&mut random, ALPHANUMERIC, length));
        let mut script = "ls".to_owned();
        for _ in 0..random.usize(1..12) {
            let command = SECRET_COMMANDS[random.usize(..SECRET_COMMANDS.len())].0.replace('%', &secret);
            script = match random.u8(..8) {
                0 => format!("if true\nthen {command}\nfi\n{script}"),
                1 => format!("{{ {script}\n}} && {command}"),
                2 => format!("{script}\nsh -c {}", shlex::try_quote(&command).unwrap()),
                _ => format!("{script}\n{command}"),
            };
        }
        // Earlier releases stored truncated commands.
        for source in [&script, &script[..random.usize(..script.len())]] {
            let label = format_command_label(source);
            assert!(label.len() <= 300 && !label.contains(&secret[..6]), "{source}\n{label}");
            assert_eq!(format_command_label(&label), label, "{source}");
        }
    }
}

/// Without the limits, these inputs overflow the stack, exhaust memory or run for years.
#[test]
fn pathological_input_terminates_on_a_small_stack() {
    let fragments = "$( ${ $[ $(( ( (( <( {_ !_ [[_!_ [[_(_ if_ coproc_ case_x_in_x)_ f()_{_ a[ a[${ \"$( \"${a:- \
        ` <<'' <<\"\"_\\ $(<<__ 99999999999>a ~99999999999999999999\"\" sh_-c_ sudo_ \\ ; a_ \n";
    let check_all = move || {
        let fragments: Vec<_> = fragments.split(' ').map(|fragment| fragment.replace('_', " ")).collect();
        let mut sources = Vec::new();
        for count in [1, 3, 5, 24, 48, 128, 5000, 100_000] {
            sources.extend(fragments.iter().map(|fragment| fragment.repeat(count)));
        }
        sources.push(format!("{}{}", "$(".repeat(128), ")".repeat(128)));
        sources.push(format!("{}ls{}", "if ".repeat(48), "; then ls; fi".repeat(48)));
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..5000 {
            sources.push(
                (0..random.usize(1..12)).map(|_| random.choice(&fragments).unwrap().as_str()).collect(),
            );
        }
        for source in sources {
            assert_ne!(parse_script(&source), Err(ParseError::Panic), "{source}");
            assert!(format_command_label(&source).len() <= 300);
        }
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(check_all).unwrap().join().unwrap();
}

#[test]
fn redacts_tokens_in_prose() {
    let github_token = format!("ghp_{}", "a1".repeat(18));
    for (template, secret) in [
        ("use %.", github_token.as_str()),
        ("id % please", "AKIAIOSFODNN7EXAMPLE"),
        ("key: %", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
        ("(%)", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln"),
        ("a\n%\nb", "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----"),
        ("a\n%", "-----BEGIN PRIVATE KEY-----\nabc"),
        ("DB_PASSWORD=% then", "hunter"),
        ("password: %", "hunter"),
        ("the password is %", "hunter2"),
        (r#"{"apiKey": "%", "a": 1}"#, "two words"),
        ("run it with --token % now", "abc"),
        ("Authorization: Bearer %", "abc123"),
        ("postgres://%@db/x", "user:p@ss"),
        ("postgres://%@db/x", "user:pa/ss"),
        ("https://host/a?access_token=%", "abc"),
        ("密钥是%。", "5d41402abc4b2a76b9719d911017c592"),
    ] {
        let expected = template.replace('%', "[redacted]");
        assert_eq!(redact_tokens(&template.replace('%', secret)), expected);
        assert_eq!(redact_tokens(&expected), expected);
    }
}

#[test]
fn keeps_prose_ids_and_paths() {
    for text in [
        "revert 895efed and 03577fd2c422b2eb22566fce9a7c27d548b4e5b0",
        "session 123e4567-e89b-12d3-a456-426614174000 or 123E4567-E89B-12D3-A456-426614174000",
        "open /tmp/test-Ab3xYz/src/components/UserProfileCard2.test.tsx",
        "see assets/5d41402abc4b2a76b9719d911017c592.png",
        "rename getUserAccountBalanceById to XMLHttpRequestEventTarget in MAX_RETRY_COUNT_PER_HOST",
        "fix the token: it expires, and the password is wrong",
        "npm_config_registry and sk-learn",
        "https://npmjs.com/@scope/name http://localhost:3000/@vite/client ssh://git@host/x",
    ] {
        assert_eq!(redact_tokens(text), text);
    }
}

#[test]
fn detects_most_random_words() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut is_missed = || !redact_tokens(&generate_text(&mut random, ALPHANUMERIC, 32)).starts_with('[');
    let miss_count = (0..2000).filter(|_| is_missed()).count();
    assert!(miss_count < 60, "{miss_count} of 2000 random words were kept");
}
