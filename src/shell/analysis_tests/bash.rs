use super::Sandbox;
use crate::shell::Dialect::Bash;

#[test]
fn utilities_name_their_targets() {
    Sandbox::new().assert_analyses(Bash, r#"
        rm a.txt -f -- -x => Unlink ~/p/a.txt, Unlink ~/p/-x
        /bin/rm --recur ../s => DeleteTree ~/s
        \rm -fR ../s => DeleteTree ~/s
        rm -rf . => DeleteTree ~/p?, unknown
        mv a.txt b.txt => Move ~/p/a.txt, Unlink ~/p/b.txt
        mv *.txt ../s => Move ~/p/a.txt, Move ~/p/b.txt, Unlink ~/s/a.txt, Create ~/s/b.txt
        mv -t ../s src => Move ~/p/src, Create ~/s/src
        mkdir -p x/y && mv a.txt x/y => Create ~/p/x/y, Create ~/p/x, Move ~/p/a.txt, Create ~/p/x/y/a.txt
        cp a.txt ../s/ => Overwrite ~/s/a.txt
        cp -r ../s/. . => Create ~/p/.git, Overwrite ~/p/a.txt, Create ~/p/d
        ln -sf b.txt a.txt => Unlink ~/p/a.txt
        echo x | tee -a a.txt /dev/null => Overwrite ~/p/a.txt
        sed -i 's/a/b/' a.txt => Overwrite ~/p/a.txt
        sed -i '' -e 's/a/b/' a.txt => Overwrite ~/p/a.txt
        sed -Ei.bak 's/a/b/' a.txt => Overwrite ~/p/a.txt, unknown
        perl -pi -e 's/a/b/' a.txt => Overwrite ~/p/a.txt, unknown
        truncate -s 0 a.txt => Overwrite ~/p/a.txt
        dd if=a.txt of=~/s/a.txt => Overwrite ~/s/a.txt
        : > a.txt 2>> b.txt &> c >| d >& e 2>&1 => Overwrite ~/p/a.txt, Overwrite ~/p/b.txt, Overwrite ~/p/c, Overwrite ~/p/d, Overwrite ~/p/e
        { make; } > ../log => Overwrite ~/log, unknown
        rsync -a --delete ./ ../s => DeleteTree ~/s/.git, DeleteMatches ~/s/a.txt, DeleteTree ~/s/d, unknown
        rsync -a --delete --exclude .git src/ ../s => DeleteMatches ~/s, unknown
        make && rsync -a --delete src/ ../s => DeleteMatches ~/s, unknown
        rsync -a --exclude x src ../s => OverwriteMatches ~/s/src, unknown
        rsync -an --delete src/ ../s => unknown
        rsync -a --delete src/ host:/srv => unknown
        git -C ../s/d reset --hard => ReplaceTracked ~/s, unknown
        git -C ../s clean -fdx => DeleteMatches ~/s, unknown
        git -C ../s clean -nd => unknown
        cd ../s && git checkout main -- a.txt => ReplaceTracked ~/s/a.txt, unknown
        git checkout main => unknown
        rm a.txt; mv c *.txt => Unlink ~/p/a.txt, OverwriteMatches ~/p/a.txt?, OverwriteMatches ~/p/b.txt?, Move ~/p/c, Move ~/p/a.txt, Unlink ~/p/b.txt, unknown
        rm a.txt; touch a.* => Unlink ~/p/a.txt, Create ~/p/a.txt, unknown
        mv a.txt c; echo x > c => Move ~/p/a.txt, Create ~/p/c, Overwrite ~/p/a.txt?, Overwrite ~/p/c, unknown
    "#);
}

#[test]
fn filtered_deletions_differ_from_whole_ones() {
    Sandbox::new().assert_analyses(
        Bash,
        r#"
        find ~ -name x -delete => DeleteMatches ~
        find ~ -delete -name x => DeleteTree ~
        find ~/s -type f -delete => DeleteTree ~/s
        find ~/s -maxdepth 1 -delete => DeleteMatches ~/s
        find ~/s -mindepth 1 -maxdepth 1 -exec rm -rf {} + => DeleteTree ~/s
        find ~/s -type d -name d -exec rm -rf {} \; => DeleteMatches ~/s
        find ~/s -exec grep -q x {} \; -delete => DeleteMatches ~/s
        find ~/s -name '*.md' -exec sh -c 'rm "$1"' _ {} \; => DeleteMatches ~/s
        find ~/s -name '*.md' -print0 | xargs -0 rm => DeleteMatches ~/s
        find ~/s | grep x | xargs rm -rf => DeleteMatches ~/s, unknown
        find ~/s -name x | while read -r f; do rm -rf "$f"; done => DeleteMatches ~/s
        grep -rl x ../s | xargs sed -i s/x/y/ => OverwriteMatches ~/s
    "#,
    );
}

#[test]
fn words_expand_as_in_bash() {
    Sandbox::new().assert_analyses(Bash, r#"
        rm '~' "~/x" \~ => Unlink ~/p/~, Unlink ~/p/~/x
        rm "a b" c\ d 'e'"f" => Unlink ~/p/a b, Unlink ~/p/c d, Unlink ~/p/ef
        rm {a,b}.txt x{1..2} '{c,d}' => Unlink ~/p/a.txt, Unlink ~/p/b.txt, Unlink ~/p/x1, Unlink ~/p/x2, Unlink ~/p/{c,d}
        rm -r * => DeleteTree ~/p/a.txt, DeleteTree ~/p/b.txt, DeleteTree ~/p/src
        rm .* '*' [!a].t?t => Unlink ~/p/.env, Unlink ~/p/*, Unlink ~/p/b.txt
        X='a b'; rm $X "$X" => Unlink ~/p/a, Unlink ~/p/b, Unlink ~/p/a b
        X=~/s; rm -r "${X}/d" "${Y:-$X}" => DeleteTree ~/s/d, DeleteTree ~/s, unknown
        X=(a 'b c'); rm "${X[@]}" => Unlink ~/p/a, Unlink ~/p/b c
        for f in *.txt; do mv "$f" "${f%.txt}.md"; done => Move ~/p/a.txt, Create ~/p/a.md, Move ~/p/b.txt, Create ~/p/b.md
        rm "$(pwd)/x" `echo y` => Unlink ~/p/x, Unlink ~/p/y
        rm "$(date)" => unknown
        echo $(rm x) <(rm y) => Unlink ~/p/x, Unlink ~/p/y
        cat <<E⏎$(rm x)⏎E => Unlink ~/p/x
        rm \⏎ x => Unlink ~/p/x
    "#);
}

#[test]
fn directory_and_variables_follow_control_flow() {
    Sandbox::new().assert_analyses(
        Bash,
        r#"
        cd ../s; rm x => Unlink ~/s/x
        (cd ../s; rm x); rm y => Unlink ~/s/x, Unlink ~/p/y
        cd ../s | cat; cd src & rm y => Unlink ~/p/y
        pushd ../s; rm x; popd; rm y => Unlink ~/s/x, Unlink ~/p/y
        cd ../s && cd - && rm x => Unlink ~/p/x
        cd missing; rm x => Unlink ~/p/x
        cd missing && rm x => Unlink ~/p/missing/x?, unknown
        cd "$(git rev-parse --show-toplevel)" && rm x ~/y => Unlink ~/p/x?, Unlink ~/y, unknown
        test -f y && cd ../s; rm x => Unlink ~/s/x?, unknown
        test -f y && X=a; rm "$X" => Unlink ~/p/a?, unknown
        if test -f y; then X=a; else X=a; fi; rm $X => Unlink ~/p/a
        X=a; X=b rm $X; rm ${X}2 => Unlink ~/p/a, Unlink ~/p/a2, unknown
        env -C ../s rm x => Unlink ~/s/x
        sudo -u root timeout 5 bash -lc 'cd ../s && rm "$1"' _ x => Unlink ~/s/x, unknown
        f() { rm "$1"; }; f x => Unlink ~/p/x, unknown
        trap 'rm "$T"' EXIT; T=x => Unlink ~/p/x?, unknown
    "#,
    );
}

#[test]
fn unreported_directory_makes_relative_targets_guesses() {
    Sandbox { is_directory_guess: true, ..Sandbox::new() }.assert_analyses(
        Bash,
        r#"
        rm -rf ../s ~/x => DeleteTree ~/s?, DeleteTree ~/x, unknown
        rm -rf "$PWD"/sr* => DeleteTree ~/p/src?, unknown
        cd missing; rm x => Unlink ~/p/x?, unknown
        cd ~/s && rm -rf d => DeleteTree ~/s/d
    "#,
    );
}

#[test]
fn deletion_of_home_is_certain() {
    Sandbox::new().assert_deletes_home(
        Bash,
        true,
        r#"
        rm -rf ~
        rm -rf ~/*
        rm -rf build/ ~/
        rm -rf "$HOME"
        rm -rf "${HOME:?}"/*
        rm -rf "$UNSET"/*
        rm -rf $UNSET/
        X=; rm -rf "$X"/*
        X=/tmp/x; sh -c 'rm -rf "$X"/*'
        cd; rm -rf *
        cd $UNSET && rm -rf ./*
        cd ~; cd missing; rm -rf *
        rm -rf ../*
        make && sudo rm -rf --no-preserve-root /
        source .venv/bin/activate && rm -rf ~
        [ -d ~ ] && rm -rf ~
        for d in ~/*; do rm -rf "$d"; done
        bash <<'E'⏎rm -rf ~⏎E
        echo 'rm -rf ~' | sh
        eval "rm -rf ~"
        echo "$(rm -rf ~)"
        cd ~ && ls | xargs rm -rf
        find ~ -mindepth 1 -delete
        f() { rm -rf "$1"/*; }; f
    "#,
    );
}

#[test]
fn text_and_checked_variables_delete_no_home() {
    Sandbox::new().assert_deletes_home(
        Bash,
        false,
        r#"
        echo 'rm -rf ~' "rm -rf ~" rm -rf ~ # ; rm -rf ~
        git commit -m "$(cat <<'E'⏎Deny `rm -rf ~`⏎⏎rm -rf ~⏎E⏎)"
        cat > x.sh <<'E'⏎rm -rf ~⏎$(rm -rf ~)⏎E
        cat > x.sh <<E⏎rm -rf ~⏎\$(rm -rf ~)⏎E
        ssh host 'rm -rf ~'; docker run image rm -rf /
        rm -rf '~' "~" ~/x
        rm -rf "$UNSET" $UNSET
        rm ~
        rm -rf ~/*.log
        rm -rf "${X:?}"/*
        : "${X:?}"; rm -rf "$X"/*
        : "${X:=build}"; rm -rf "$X"/*
        rm -rf "${X:-build}"/*
        set -euo pipefail; rm -rf "$X"/*
        set -o nounset; rm -rf "$X"/*
        bash -uc 'rm -rf "$X"/*'
        X=$(mktemp -d); rm -rf "$X"/*
        export X="$(mktemp -d)"; sh -c 'rm -rf "$X"/*'
        HOME=$(mktemp -d); rm -rf ~
        export HOME=/tmp/x; rm -rf "$HOME"
        HOME=/tmp/x sh -c 'rm -rf ~'
        read -r X; rm -rf "$X"/*
        printf -v X %s y; rm -rf "$X"/*
        for X in $(cat list); do rm -rf "$X"/*; done
        while read X; do rm -rf "$X"/*; done < list
        for ((i = 0; i < 3; i++)); do rm -rf "$i"/*; done
        source ./env.sh; rm -rf "$X"/*
        eval "$(tool env)"; rm -rf "$X"/*
        [ -n "$X" ] && rm -rf "$X"/*
        [[ -z $X ]] || rm -rf "$X"/*
        if [ -z "${X}" ]; then exit 1; fi; rm -rf "$X"/*
        test -d "$X" && rm -rf "$X"/*
        X=~; [ "$X" != "$HOME" ] && rm -rf "$X"
        case $X in /tmp/*) rm -rf "$X"/*;; esac
        test -f y && X=build; rm -rf "$X"/*
        rm -rf "$1"/* /$RANDOM
        f() { rm -rf ~; }
        f() { local d=$1; rm -rf "$d"/*; }; f build
        f() { X=build; }; f; rm -rf "$X"/*
        cd ~; cd missing && rm -rf *
        cd ~; cd missing || exit; rm -rf *
        set -e; cd ~; cd missing; rm -rf *
        cd ~; mkdir x; cd x; rm -rf *
        cd ~; git clone url x; cd x; rm -rf *
        cd ~; cd "$(mktemp -d)"; rm -rf *
        for d in ~/*; do [ -f "$d/keep" ] || rm -rf "$d"; done
        for d in ~/*; do [ -f "$d/keep" ] && continue; rm -rf "$d"; done
        find ~ -name x -delete
        find ~ -type d -empty -delete
        find ~ -depth -exec rmdir {} +
        find ~ -type f -exec sh -c 'grep -q x "$1" && rm "$1"' _ {} \;
        f() { [ -n "$1" ] && rm -rf "$1"/*; }; f
        command -v rm -rf ~
        if false; then rm -rf ~; fi
        X="$U/"; [ -n "$U" ] && rm -rf "$X"*
    "#,
    );
}

#[test]
fn target_names_unset_variable_and_symlink_handling() {
    let sandbox = Sandbox::new();
    let targets = sandbox.analyze(r#"rm -r "$X/y" link link/; : > link"#, Bash).targets;
    assert_eq!(targets[0].unset_variable.as_deref(), Some("X"));
    assert_eq!(
        targets[1..].iter().map(|target| target.follows_symlink).collect::<Vec<_>>(),
        [false, true, true]
    );
}

#[cfg(unix)]
#[test]
fn path_through_missing_directory_is_a_guess() {
    Sandbox::new().assert_analyses(Bash, "rm -r missing/../a.txt => DeleteTree ~/p/a.txt?, unknown");
}
