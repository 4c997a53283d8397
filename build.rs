//! Links the command statically, at a fixed address, where the system's glibc allows it. A hook
//! starts twice for each tool call, and loading shared libraries would be a third of its time.
//!
//! Rust's own switch for this, `crt-static`, cannot be set by a package. So the linker is instead
//! given scripts that stand in for the shared libraries and name their static twins.

use std::{env, fs, path::Path, process::Command};

const SCRIPTS: [(&str, &str); 7] = [
    ("c", "-l:libc.a -l:libgcc.a -l:libgcc_eh.a"),
    ("gcc_s", "-l:libgcc.a -l:libgcc_eh.a"),
    ("m", "-l:libm.a"),
    ("dl", "-l:libdl.a"),
    ("pthread", "-l:libpthread.a"),
    ("rt", "-l:librt.a"),
    ("util", "-l:libutil.a"),
];

/// Uses what a static link is most likely to break: threads, and unwinding.
const PROBE: &str = "fn main() { assert!(std::thread::spawn(|| panic!()).join().is_err()) }";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs\ncargo::rerun-if-env-changed=SNAPFORK_STATIC");
    println!("cargo::rustc-check-cfg=cfg(static_glibc)");
    let var = |name| env::var(name).unwrap_or_default();
    if !var("TARGET").ends_with("-linux-gnu") || var("TARGET") != var("HOST") || var("SNAPFORK_STATIC") == "0" {
        return Ok(());
    }
    let dir = var("OUT_DIR");
    for (library, inputs) in SCRIPTS {
        fs::write(format!("{dir}/lib{library}.so"), format!("GROUP({inputs})\n"))?;
    }
    let args = [format!("-L{dir}"), "-static".into(), "-no-pie".into()];

    let probe = Path::new(&dir).join("probe");
    fs::write(probe.with_extension("rs"), PROBE)?;
    let mut rustc = Command::new(var("RUSTC"));
    rustc.arg(probe.with_extension("rs")).arg("-o").arg(&probe);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(args.iter().map(|arg| format!("-Clink-arg={arg}")));
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    if succeeds(&mut rustc) && succeeds(&mut Command::new(probe)) {
        println!("cargo::rustc-cfg=static_glibc");
        args.iter().for_each(|arg| println!("cargo::rustc-link-arg-bins={arg}"));
    }
    Ok(())
}
