use std::fs;

use super::Sandbox;
use crate::shell::Dialect::{Bash, Cmd, PowerShell};

#[test]
fn input_past_a_limit_has_unknown_effects() {
    let sandbox = Sandbox::new();
    for (dialect, source) in [
        (Bash, format!("ls {}", "x".repeat(20_000))),
        (Bash, format!("{}ls{}", "echo $(".repeat(100), ")".repeat(100))),
        (Bash, format!("{}ls", "env ".repeat(500))),
        (Bash, format!("X='{}'; cat {}", "x ".repeat(5000), "$X{1..200} ".repeat(100))),
        (Bash, "f() { f; f; }; f".into()),
        (Bash, "X='eval $X'; eval $X".into()),
        (Bash, "rm {1..999999999999} {1..99999999999999999999} {1..99}{1..99}".into()),
        (Bash, "X=x; for i in {1..99}; do X=$X$X; done; rm $X".into()),
        (Bash, "for i in {1..99}; do for j in {1..99}; do ls; done; done".into()),
        (PowerShell, format!("{}ls{}", "(".repeat(5000), ")".repeat(5000))),
        (PowerShell, "$x = 'iex $x; iex $x'; iex $x".into()),
        (PowerShell, "$x = ".repeat(3000) + "1"),
        (Cmd, "cmd /c ".repeat(2000) + "dir"),
    ] {
        assert_eq!(sandbox.format_analysis(&sandbox.analyze(&source, dialect)), "unknown", "{source:.40}");
    }
}

#[test]
fn glob_past_its_limit_names_its_directory() {
    let sandbox = Sandbox::new();
    for index in 0..500 {
        fs::write(sandbox.home.join(format!("s/{index}")), "").unwrap();
    }
    let exhaust_limit = format!("for f in {}; do :; done", "../s/*x ".repeat(21));
    sandbox.assert_analyses(
        Bash,
        &format!("{exhaust_limit}; rm -rf ../s/* src/*.rs => DeleteTree ~/s, DeleteMatches ~/p/src"),
    );
}

#[test]
fn random_token_sequences_cause_no_panic() {
    const TOKENS: &str = "rm -rf cd mv cp find -exec xargs sed -i git sh -c cmd /c pwsh rd /s del if for foreach in do done then fi \
        Remove-Item -Recurse gci % ? $_ $X X= $env:X %X% ${ ${X:- $( @( @' @\" ( ) { } [ ] {} , .. ; & && | || > >& << <# \
        ' \" ` \\ ^ * ~ / é : = + - . 1 C: \n";
    let tokens: Vec<_> = TOKENS.split(' ').collect();
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    for _ in 0..3000 {
        let pick_token =
            |_| [tokens[random.usize(..tokens.len())], if random.u8(..3) == 0 { "" } else { " " }];
        let source: String = (0..8).flat_map(pick_token).collect();
        for dialect in [Bash, PowerShell, Cmd] {
            // A test build doesn't catch panics.
            let analysis = sandbox.analyze(&source, dialect);
            assert!(analysis.targets.iter().all(|target| target.path.is_absolute()), "{source}");
        }
    }
}
