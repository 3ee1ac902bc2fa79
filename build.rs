//! Has the linker put the functions that `serve` runs side by side.
//!
//! Linux maps 64 KiB of a program around each page that runs. Those functions are an eighth of ours, and when
//! scattered they bring in nearly half.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

const SCRIPT: &str = "src/hot_code.ld";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SCRIPT}");
    let is_native_linux = cfg!(target_os = "linux") && env::var("HOST")? == env::var("TARGET")?;
    // Cargo keeps a path under OUT_DIR right when the checkout is moved.
    let script = Path::new(&env::var("OUT_DIR")?).join("hot_code.ld");
    std::fs::write(&script, std::fs::read(SCRIPT)?)?;
    let argument = format!("-T{}", script.display());
    if is_native_linux && env::var("PROFILE")? == "release" && linker_takes(&argument)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    Ok(())
}

/// Whether an empty program links with it, and runs. mold and gold cannot read such a script.
fn linker_takes(argument: &str) -> Result<bool, Box<dyn Error>> {
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    let (source, program) = (folder.join("empty.rs"), folder.join("empty"));
    std::fs::write(&source, "fn main() {}")?;
    let succeeds = |command: &mut Command| command.output().is_ok_and(|it| it.status.success());
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args(env::var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg(format!("-Clink-arg={argument}"))
        .args([&source, Path::new("-o"), &program]);
    Ok(succeeds(&mut rustc) && succeeds(&mut Command::new(&program)))
}
