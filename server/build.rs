//! Builds the islands for the browser and compresses the assets, so that the binary can embed them and stand alone.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};

const WASM: &str = "wasm32-unknown-unknown";

fn main() -> Result<()> {
    for input in ["../app", "../words", "../migrations", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let islands = [out.join("islands.js"), out.join("islands_bg.wasm")];
    for file in &islands {
        fs::write(file, "")?;
    }

    let target_library = target_library()?;
    if !target_library.is_dir() {
        // A path that is missing makes Cargo run this again, and so notice the fix.
        println!("cargo::rerun-if-changed={}", target_library.display());
        println!("cargo::warning=pages will have no islands: run `rustup target add {WASM}`");
    } else if env::var_os("CLIPPY_ARGS").is_none() {
        wasm_bindgen_cli_support::Bindgen::new()
            .input_path(compile_islands(&out)?)
            .out_name("islands")
            .web(true)?
            .generate(&out)?;
    }
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");

    let mut hash = Sha256::new();
    for name in ["style.css", "icon.svg"] {
        fs::copy(Path::new("../app/assets").join(name), out.join(name))?;
    }
    for name in ["islands.js", "islands_bg.wasm", "style.css", "icon.svg"] {
        let bytes = fs::read(out.join(name))?;
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(&bytes)?;
        fs::write(out.join(format!("{name}.gz")), gzip.finish()?)?;
        hash.update(bytes);
    }
    println!("cargo::rustc-env=ASSETS_HASH={}", hex::encode(&hash.finalize()[..8]));
    Ok(())
}

fn target_library() -> Result<PathBuf> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    let output = rustc.args(["--print", "target-libdir", "--target", WASM]).output()?;
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn compile_islands(out: &Path) -> Result<PathBuf> {
    // Beside the profiles' folders: the outer build holds a lock on its own, and all can share this.
    let target = out.ancestors().nth(4).context("OUT_DIR is not in a target folder")?;
    let target = target.join("islands-build");
    let status = Command::new(env::var("CARGO")?)
        .args(["rustc", "--locked", "--package", "catraca-app", "--features", "hydrate"])
        .args(["--crate-type", "cdylib", "--profile", "islands", "--target", WASM, "--target-dir"])
        .arg(&target)
        // These are meant for the host.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    ensure!(status.success(), "the islands did not compile");
    Ok(target.join(WASM).join("islands/app.wasm"))
}
