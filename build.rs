fn main() {
    napi_build::setup();
    // A scan recurses, and Windows gives the main thread 1 MiB of stack where Unix gives it 8.
    if std::env::var_os("CARGO_CFG_WINDOWS").is_some() {
        let is_msvc = std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|name| name == "msvc");
        println!(
            "cargo::rustc-link-arg-bins={}{}",
            if is_msvc { "/STACK:" } else { "-Wl,--stack," },
            8 << 20
        );
    }
}
