use super::Sandbox;
use crate::shell::Dialect::Bash;

#[test]
fn common_queries_are_read_only() {
    Sandbox::new().assert_read_only(
        Bash,
        true,
        r#"
        ls -la src/*.rs 2>/dev/null || echo "none: $?"
        pwd && rg --files -g '!*.{lock,map}' | sort -u | head -n 50
        rg -n --pretty "fn (a|b)\(" src >/dev/null 2>&1
        cd src && cat m.rs | wc -l
        nl -ba a.txt | sed -n '1,200p;300,+5p'
        sed -n '/^fn w/,/^}/p' a.txt
        sed -E 's/[^/]*w$//g' a.txt
        grep -rn "x" . --include='*.rs' | cut -d: -f1 | uniq -c | sort -rn -k1,1
        awk -F, 'NR>=10 && $2 > 1 {print $1, $2}' a.txt
        find . -type f \( -name '*.rs' -o -name '*.md' \) -not -path './target/*' | xargs wc -l
        find . -name '*.rs' -exec grep -l x {} +
        git status --short && git --no-pager log --oneline -5 && git diff HEAD~1 -- src
        git -C ../s show HEAD:a.txt; git branch -avv; git remote -v; git stash list; git config user.name
        git diff --stat; git log --format='%h %s' @{u}..HEAD
        LC_ALL=C GIT_PAGER=cat git blame a.txt
        for f in *.txt; do echo "== $f"; sed -n 1p "$f"; done
        if [ -f a.txt ]; then head a.txt; fi
        diff <(sort a.txt) <(sort b.txt)
        bash -lc 'ls -R'
        timeout 5 jq . a.txt; command -v node; node --version
        cat <<'E'⏎$(touch x)⏎E
    "#,
    );
}

#[test]
fn possible_writes_are_not_read_only() {
    Sandbox::new().assert_read_only(
        Bash,
        false,
        r#"
        ls > x
        cat <> x
        exec 3> x
        sort -uo x a.txt
        sort a.txt --out=x
        sort --compress-program=x a.txt
        sort $(cat options) a.txt
        sort $OPTIONS a.txt
        uniq a.txt b.txt
        uniq *.txt
        xxd -r a.txt b.txt
        tree -o x
        sed -n 'w x' a.txt
        sed -n -e p -e '/a/W x' a.txt
        sed 's/a/b/gw x' a.txt
        sed 's/[/]/g;p/w x' a.txt
        sed 's/a/b/e' a.txt
        sed -f script a.txt
        sed -ni p a.txt
        sed --in-pl p a.txt
        sed -i p
        awk '{print > "x"}' a.txt
        awk '{print | "sh"}' a.txt
        awk 'BEGIN {system("x")}'
        awk -i inplace 1 a.txt
        rg --pre ./x y
        rg --pre=./x y
        fd -x tool
        find . -exec tool {} +
        find . -fprint x
        find . $(cat options)
        ls | xargs tool
        cat list | xargs sort
        git diff --output=x
        git log --output x
        git diff --ext-diff
        git grep -Otool x
        git -c core.fsmonitor=tool status
        git branch x
        git branch -D x
        git tag v1
        git stash
        git stash -m list
        git config user.name x
        git remote add a b
        git reflog expire --all
        git my-alias
        ./ls
        ../bin/cat a.txt
        $PROGRAM x
        PATH=.. ls
        PATH=..; ls
        export LD_PRELOAD=x; ls
        env GIT_EXTERNAL_DIFF=x git diff
        GIT_PAGER=tool git log
        ls() { touch x; }; ls
        alias ls=tool
        echo $(touch x)
        echo "`tool`"
        echo ${X:-$(tool)} 
        echo ${X/a/$(tool)}
        echo $(( $(tool) + 1 ))
        X=$(tool)
        [[ -n $(tool) ]]
        case $(tool) in *) ;; esac
        cat <<E⏎$(tool)⏎E
        cat <<< "$(tool)"
        cat < <(tool)
        ls | tee >(tool)
        ls *(e:tool:)
        nohup ls
        /usr/bin/time -o x ls
        bash x.sh
        cat x.sh | sh
        ls; (
    "#,
    );
}
