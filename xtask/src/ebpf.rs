//! Rebuilds the checked-in eBPF object, with a linker and sources set up under `target/`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::process::{output, run};
use crate::{tools, workspace};

/// Another compiler makes other bytes, and the linker must match this one's LLVM.
const RUSTC_VERSION: &str = "1.95.0";
const LINKER_VERSION: &str = "0.13.0";
const LINKER_LLVM_FEATURE: &str = "llvm-22";
const TARGET: &str = "bpfel-unknown-none";
const OBJECT: &str = "intutic-ebpf/intutic.bpf.o";

/// With `check`, lints the programs and fails unless the rebuild equals the checked-in object.
pub(crate) fn build(check: bool) -> Result<()> {
    let toolchain = Toolchain::set_up()?;
    if check {
        run(toolchain.cargo("clippy").args(["--", "-D", "warnings"]))?;
    }
    run(&mut toolchain.cargo("build"))?;
    let rebuilt = toolchain.stripped_object()?;

    let checked_in = workspace::root().join(OBJECT);
    if check {
        ensure!(
            fs::read(checked_in)? == rebuilt,
            "{OBJECT} differs from its sources; run `cargo xtask ebpf` and commit the result"
        );
        println!("{OBJECT} matches its sources");
    } else {
        fs::write(checked_in, &rebuilt)?;
        println!("wrote {OBJECT} ({} bytes)", rebuilt.len());
    }
    Ok(())
}

struct Toolchain {
    sysroot: PathBuf,
    library_sources: PathBuf,
    linker: PathBuf,
    cargo_home: PathBuf,
    target_folder: PathBuf,
}

impl Toolchain {
    fn set_up() -> Result<Self> {
        let version = rustc(&["--version"])?;
        ensure!(
            version.split(' ').nth(1) == Some(RUSTC_VERSION),
            "the eBPF object is built with Rust {RUSTC_VERSION}, and this is {version}; \
             run `cargo +{RUSTC_VERSION} xtask ebpf`"
        );
        let sysroot = PathBuf::from(rustc(&["--print", "sysroot"])?);
        let cargo_home = env::var_os("CARGO_HOME").context("run this as `cargo xtask ebpf`")?;
        Ok(Self {
            library_sources: library_sources(&sysroot)?,
            linker: linker(&sysroot)?,
            cargo_home: cargo_home.into(),
            target_folder: workspace::root().join("target/ebpf"),
            sysroot,
        })
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let remap = |from: &Path, to| format!("--remap-path-prefix={}={to}", from.display());
        let flags = [
            // The contexts that the programs read have one layout on every 64-bit machine.
            r#"--cfg=bpf_target_arch="x86_64""#.to_owned(),
            format!("-Clinker={}", self.linker.display()),
            remap(&workspace::root(), "/intutic"),
            remap(&self.cargo_home, "/cargo"),
            remap(&self.library_sources, "/rust"),
        ];
        let mut command = Command::new("cargo");
        command
            .current_dir(workspace::root().join("intutic-ebpf"))
            .args([subcommand, "--release", "--locked", "--target", TARGET, "-Zbuild-std=core"])
            .env("CARGO_TARGET_DIR", &self.target_folder)
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library_sources);
        command
    }

    fn stripped_object(&self) -> Result<Vec<u8>> {
        let built = self.target_folder.join(TARGET).join("release/intutic-ebpf");
        let stripped = built.with_extension("stripped");
        let objcopy = Path::new(&rustc(&["--print", "target-libdir"])?).join("../bin/rust-objcopy");
        run(Command::new(objcopy)
            .env("LD_LIBRARY_PATH", self.sysroot.join("lib"))
            // Local symbols are named by hashes that depend on where the checkout is.
            .args(["--strip-debug", "--strip-unneeded"])
            .args([&built, &stripped]))?;
        Ok(fs::read(stripped)?)
    }
}

fn rustc(arguments: &[&str]) -> Result<String> {
    output(Command::new("rustc").args(arguments))
}

/// The source of `core`: the toolchain's own component, else the same files from conda-forge.
fn library_sources(sysroot: &Path) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    if sysroot.join(LIBRARY).exists() {
        return Ok(sysroot.join(LIBRARY));
    }
    let prefix = tools::conda("rust-src", &format!("rust-src={RUSTC_VERSION}"))
        .context("the source of `core` is missing; run `rustup component add rust-src`")?;
    Ok(prefix.join(LIBRARY))
}

/// Builds bpf-linker against the toolchain's own LLVM, so that no other is needed.
fn linker(sysroot: &Path) -> Result<PathBuf> {
    let prefix = workspace::tools().join("bpf-linker");
    let linker = prefix.join("bin/bpf-linker");
    if linker.exists() {
        return Ok(linker);
    }
    let libraries = sysroot.join("lib");
    let llvm = fs::read_dir(&libraries)?
        .flatten()
        .find(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM.so."))
        .with_context(|| format!("no libLLVM in {}; use rustup's Rust", libraries.display()))?;
    let link = prefix.join("lib/libLLVM.so");
    if !link.is_symlink() {
        fs::create_dir_all(prefix.join("lib"))?;
        std::os::unix::fs::symlink(llvm.path(), link)?;
    }
    run(Command::new("cargo")
        .args(["install", "bpf-linker", "--locked", "--version", LINKER_VERSION])
        .args(["--no-default-features", "--features", LINKER_LLVM_FEATURE, "--root"])
        .arg(&prefix)
        .env("LLVM_PREFIX", &prefix)
        .env("CARGO_ENCODED_RUSTFLAGS", format!("-Clink-arg=-Wl,-rpath,{}", libraries.display())))?;
    Ok(linker)
}
