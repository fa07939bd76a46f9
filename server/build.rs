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

/// The name of a WebAssembly bundle, and the folder of the crate that has its islands. That crate's library
/// has the folder's name.
const BUNDLES: &[(&str, &str)] = &[
    ("islands", "app"),
    #[cfg(feature = "demo")]
    ("demo", "demo"),
];

fn main() -> Result<()> {
    for input in ["words", "migrations", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let target_library = target_library()?;
    if !target_library.is_dir() {
        // A path that is missing makes Cargo run this again, and so notice the fix.
        println!("cargo::rerun-if-changed={}", target_library.display());
        println!("cargo::warning=pages will have no islands: run `rustup target add {WASM}`");
    }
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    let builds_islands = target_library.is_dir() && env::var_os("CLIPPY_ARGS").is_none();

    let mut assets = Vec::new();
    for (bundle, folder) in BUNDLES {
        println!("cargo::rerun-if-changed=../{folder}");
        for name in [format!("{bundle}.js"), format!("{bundle}_bg.wasm")] {
            fs::write(out.join(&name), "")?;
            assets.push(name);
        }
        if builds_islands {
            wasm_bindgen_cli_support::Bindgen::new()
                .input_path(compile_islands(folder, &out)?)
                .out_name(bundle)
                .web(true)?
                .generate(&out)?;
        }
        for file in fs::read_dir(format!("../{folder}/assets"))? {
            let file = file?;
            fs::copy(file.path(), out.join(file.file_name()))?;
            assets.push(file.file_name().to_string_lossy().into());
        }
    }

    let mut hash = Sha256::new();
    assets.sort();
    for name in assets {
        let bytes = fs::read(out.join(&name))?;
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

fn compile_islands(name: &str, out: &Path) -> Result<PathBuf> {
    // Beside the profiles' folders: the outer build holds a lock on its own, and all can share this.
    let target = out.ancestors().nth(4).context("OUT_DIR is not in a target folder")?;
    let target = target.join("islands-build");
    let status = Command::new(env::var("CARGO")?)
        .args([
            "rustc",
            "--locked",
            "--package",
            &format!("catraca-{name}"),
            "--features",
            "hydrate",
        ])
        .args(["--crate-type", "cdylib", "--profile", "islands", "--target", WASM, "--target-dir"])
        .arg(&target)
        // These are meant for the host.
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()?;
    ensure!(status.success(), "the islands did not compile");
    Ok(target.join(WASM).join(format!("islands/{name}.wasm")))
}
