use super::Sandbox;
use crate::shell::Dialect::{Bash, Cmd, PowerShell};
use crate::shell::analyzer::paths::convert_path;

#[test]
fn cmdlets_name_their_targets() {
    Sandbox::new().assert_analyses(PowerShell, r#"
        Remove-Item -Recurse -Force ..\s => DeleteTree ~/s
        ri -r -fo -ea SilentlyContinue -Pa:..\s => DeleteTree ~/s
        del a.txt, 'b c',"d`$e" -Recurse:$false => Unlink ~/p/a.txt, Unlink ~/p/b c, Unlink ~/p/d$e
        Remove-Item "*.TXT" => Unlink ~/p/a.txt, Unlink ~/p/b.txt
        Remove-Item -LiteralPath '[ab].txt' => Unlink ~/p/[ab].txt
        Remove-Item ~\s -Recurse -Include *.md => DeleteMatches ~/s
        Remove-Item ~\s -Recurse -WhatIf => unknown
        Remove-Item Env:NAME => unknown
        $d = Join-Path $env:USERPROFILE 's'; rm "$D\d" -Recurse => DeleteTree ~/s/d
        $d = $HOME + '\s'; if (Test-Path $d) { Remove-Item $d -Recurse } else { ri x } => DeleteTree ~/s, Unlink ~/p/x
        foreach ($f in @('x', 'y')) {⏎ Remove-Item $f⏎} => Unlink ~/p/x, Unlink ~/p/y
        foreach ($f in 'x')⏎{ ri $f } => Unlink ~/p/x
        gci $unset | ri -Recurse => DeleteTree ~/p?, unknown
        gci ..\s | Remove-Item -Recurse => DeleteTree ~/s
        gci ..\s -Recurse -Filter *.md | % { Remove-Item $_.FullName } => DeleteMatches ~/s
        gci ..\s |⏎ Where-Object { $_.Length -gt 1 } | ri -Recurse => DeleteMatches ~/s
        Move-Item a.txt ..\s -Force => Move ~/p/a.txt, Unlink ~/s/a.txt
        Copy-Item -Dest b.txt -Path a.txt => Overwrite ~/p/b.txt
        Set-Content -Value x -Encoding utf8 a.txt => Overwrite ~/p/a.txt
        @'⏎Remove-Item x⏎'@ | Out-File -Append ~/log => Overwrite ~/log
        echo x > a.txt 2>$null *>> b.txt 2>&1 => Overwrite ~/p/a.txt, Overwrite ~/p/b.txt
        New-Item -ItemType Directory -Force x | Out-Null; cd x; ni y -Force => Create ~/p/x, Overwrite ~/p/x/y
        Set-Location ..\s; ri x => Unlink ~/s/x
        [System.IO.Directory]::Delete("$HOME\s", $true) => DeleteTree ~/s
        git -C ../s clean -fd => DeleteMatches ~/s, unknown
    "#);
}

#[test]
fn cmd_commands_name_their_targets() {
    Sandbox::new().assert_analyses(
        Cmd,
        r#"
        rd /s /q ..\s => DeleteTree ~/s
        @RMDIR/S/Q "%UserProfile%\s" x y => DeleteTree ~/s, DeleteTree ~/p/x, DeleteTree ~/p/y
        rd src => Unlink ~/p/src
        del /f *.TXT a^&b => Unlink ~/p/a.txt, Unlink ~/p/b.txt, Unlink ~/p/a&b
        del /q ..\s => DeleteMatches ~/s
        del /s /q ..\s\*.md => DeleteMatches ~/s
        del /s /q ..\s\*.* => DeleteTree ~/s
        move /y a.txt ..\s => Move ~/p/a.txt, Unlink ~/s/a.txt
        copy ..\s\a.txt => Overwrite ~/p/a.txt
        echo x>a.txt 2>nul & dir >> b.txt 2>&1 => Overwrite ~/p/a.txt, Overwrite ~/p/b.txt
        cd /d ..\s && del x => Unlink ~/s/x
        if exist src (rd /s /q src) => DeleteTree ~/p/src
        set "D=..\s"⏎rd /s /q %D% => DeleteTree ~/s, unknown
        rd /s /q %UNSET%\ => unknown
        robocopy src ..\s /MIR => OverwriteMatches ~/s, unknown
    "#,
    );
}

#[test]
fn deletion_of_profile_or_drive_root_is_certain() {
    let sandbox = Sandbox::new();
    sandbox.assert_deletes_home(
        PowerShell,
        true,
        r#"
        Remove-Item -Recurse -Force $env:USERPROFILE
        Remove-Item -Recurse "${env:UserProfile}\*"
        rm -r build, '~'
        rm -rf ~
        Remove-Item -Recurse "$unset\*"
        $home = 'build'; Remove-Item $home -Recurse
        try { & Remove-Item -Recurse $HOME } catch {}
        Write-Host "$(Remove-Item -Recurse ~)"
        iex 'Remove-Item -Recurse ~'
        cmd /c rd /s /q $env:USERPROFILE
        cmd /c 'rd /s /q "%USERPROFILE%"'
        cmd /c "rd /s /q \"build\""
        powershell -NoProfile { Remove-Item -Recurse ~ }
        bash -c 'rm -rf ~'
    "#,
    );
    sandbox.assert_deletes_home(
        Cmd,
        true,
        r#"
        rd /s /q "%USERPROFILE%"
        rd /s /q \
        del /s /q "%USERPROFILE%\*"
        powershell -ExecutionPolicy Bypass -Command "Remove-Item -Recurse $HOME"
    "#,
    );
    sandbox.assert_deletes_home(
        Bash,
        true,
        r#"
        cmd //c 'rd /s /q "%USERPROFILE%"'
        powershell.exe -NoProfile -c 'Remove-Item -Recurse $env:USERPROFILE'
        pwsh -enc cgBpACAALQByACAAfgA=
        pwsh -c "cmd /c 'rd /s /q ..'"
    "#,
    );
}

#[test]
fn text_and_checked_variables_delete_no_profile() {
    let sandbox = Sandbox::new();
    sandbox.assert_deletes_home(
        PowerShell,
        false,
        r#"
        Write-Host 'Remove-Item -Recurse ~' "a; Remove-Item -Recurse ~" # ; Remove-Item -Recurse ~
        <# ⏎Remove-Item -Recurse ~⏎ #> ls
        git commit -m @"⏎Remove-Item -Recurse ~⏎"@
        Remove-Item -Recurse '$HOME' 
        Remove-Item -Recurse $HOME\x
        Remove-Item -Recurse ~ -WhatIf
        Remove-Item -Recurse ~\* -Include *.tmp
        gci ~ -Recurse -Filter *.tmp | Remove-Item -Recurse
        gci ~\* | ? Name -like x | Remove-Item -Recurse
        gci ~ | % { if ($_.Name -eq 'x') { Remove-Item -Recurse $_ } }
        $d = New-TemporaryFile; Remove-Item -Recurse "$d\*"
        [string]$d = 'x'; Remove-Item -Recurse "$d\*"
        if ($d) { Remove-Item -Recurse "$d\*" }
        . .\env.ps1; Remove-Item -Recurse "$d\*"
        Set-StrictMode -Version Latest; Remove-Item -Recurse "$d\*"
        Remove-Item -Recurse (Join-Path $unset '*')
        function f($d) { Remove-Item -Recurse "$d\*" }
        $block = { Remove-Item -Recurse ~ }
        cd ~; cd missing -ErrorAction Stop; Remove-Item -Recurse *
    "#,
    );
    sandbox.assert_deletes_home(
        Cmd,
        false,
        r#"
        echo rd /s /q \ "& rd /s /q \" ^& rd /s /q \
        rem x & rd /s /q \
        rd /s /q ~
        if defined D rd /s /q "%D%\"
        for /d %d in (x*) do rd /s /q "%d\"
        del /s /q "%USERPROFILE%\*.tmp"
    "#,
    );
}

#[test]
fn only_queries_are_read_only() {
    let sandbox = Sandbox::new();
    sandbox.assert_read_only(
        PowerShell,
        true,
        r#"
        Get-ChildItem -Recurse -File | Select-Object -First 20 Name, Length | Format-Table
        Get-Content a.txt -TotalCount 5; git status; rg -n x src 2>$null
        $lines = Get-Content a.txt; $lines[0..20]
        gci | Where-Object { $_.Name -like '*.rs' } | ForEach-Object { $_.FullName }
        cmd /c dir /b
    "#,
    );
    sandbox.assert_read_only(
        PowerShell,
        false,
        r#"
        gci | % { $_.Delete() }
        gci | % Delete
        gci | select @{n='x'; e={ tool }}
        (Get-Item a.txt).Delete()
        (Get-Item a.txt).IsReadOnly = $true
        $x += tool
        return tool
        Get-Content a.txt > b.txt
        Get-Content "$(tool)"
        $env:PATH = '.'; rg x
        .\ls.ps1
        sort.exe /o x a.txt
        ls 'unterminated
    "#,
    );
    sandbox.assert_read_only(Cmd, true, "dir /s /b & type a.txt | findstr x 2>nul");
    sandbox.assert_read_only(
        Cmd,
        false,
        "dir > x\nsort /o x a.txt\ndir & tool\nfor /f %a in ('tool') do echo %a",
    );
}

#[test]
fn drive_paths_convert_for_each_system() {
    for (text, dialect, on_windows, elsewhere) in [
        (r"c:\Users\x", PowerShell, "C:/Users/x", "/mnt/c/Users/x"),
        (r"D:\", Cmd, "D:/", "/mnt/d/"),
        (r"\\?\C:\x", Cmd, "C:/x", "/mnt/c/x"),
        (r"\\?\UNC\server\share", Cmd, "//server/share", "//server/share"),
        ("/c/Users", Bash, "C:/Users", "/c/Users"),
        ("/d", Bash, "D:/", "/d"),
        ("/cygdrive/c/x", Bash, "C:/x", "/cygdrive/c/x"),
        ("/c/Users", PowerShell, "/c/Users", "/c/Users"),
        (r"a\b", Bash, "a/b", r"a\b"),
    ] {
        assert_eq!(
            [convert_path(text, dialect, true), convert_path(text, dialect, false)],
            [on_windows, elsewhere]
        );
    }
    let root = if cfg!(windows) { "Q:" } else { "/mnt/q" };
    Sandbox::new().assert_analyses(
        PowerShell,
        &format!("ri -r Q:\\ => DeleteTree {root}\ncmd /c rd /s q:\\x => DeleteTree {root}/x"),
    );
}
