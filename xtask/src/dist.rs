//! The `dist` task: a tarball, a Debian package and their checksums, and a check of each way to install.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{build, cargo, process, root, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DOCUMENTS: [&str; 6] = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "SECURITY.md",
    "LICENSE-APACHE",
    "LICENSE-MIT",
];

/// What the binary prints, and where that is installed below a prefix.
const GENERATED: [(&[&str], &str); 4] = [
    (&["man"], "share/man/man1/intutic.1"),
    (&["completions", "bash"], "share/bash-completion/completions/intutic"),
    (&["completions", "zsh"], "share/zsh/vendor-completions/_intutic"),
    (&["completions", "fish"], "share/fish/vendor_completions.d/intutic.fish"),
];

struct Packages {
    tarball: PathBuf,
    deb: PathBuf,
}

pub(crate) fn build(check: bool) -> Result<()> {
    let binary = build::release_binary()?;
    let folder = workspace::target()?.join("dist");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let packages = package(&binary, &folder)?;
    println!("{}\n{}", packages.tarball.display(), packages.deb.display());
    if check { try_installs(&packages) } else { Ok(()) }
}

fn package(binary: &Path, folder: &Path) -> Result<Packages> {
    let stage = folder.join("stage");
    let prefix = stage.join("usr");
    let place = |name: &str| -> Result<PathBuf> {
        let path = prefix.join(name);
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        Ok(path)
    };
    fs::copy(binary, place("bin/intutic")?)?;
    for (arguments, name) in GENERATED {
        fs::write(place(name)?, process::output(Command::new(binary).args(arguments))? + "\n")?;
    }
    let docs = fs::read_dir(workspace::root().join("docs"))?.flatten();
    let docs = docs.map(|page| format!("docs/{}", page.file_name().display()));
    for name in DOCUMENTS.map(str::to_owned).into_iter().chain(docs) {
        fs::copy(workspace::root().join(&name), place(&format!("share/doc/intutic/{name}"))?)?;
    }
    // Whatever the umask: only root may write what sudo is to run.
    process::run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(&stage))?;

    let name = format!("intutic-{VERSION}-{}-linux", std::env::consts::ARCH);
    let tarball = folder.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", &format!("--transform=s,^usr,{name},")]);
    process::run(tar.arg("-czf").arg(&tarball).arg("-C").arg(&stage).arg("usr"))?;

    let architecture = process::output(Command::new("dpkg").arg("--print-architecture"))?;
    let deb = folder.join(format!("intutic_{VERSION}_{architecture}.deb"));
    fs::create_dir(stage.join("DEBIAN"))?;
    fs::write(stage.join("DEBIAN/control"), control(&architecture)?)?;
    process::run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(stage.join("DEBIAN")))?;
    let mut build = Command::new("dpkg-deb");
    process::output(build.args(["--root-owner-group", "-Zgzip", "--build"]).arg(&stage).arg(&deb))?;
    fs::remove_dir_all(stage)?;

    let mut sum = Command::new("sha256sum");
    sum.args([&tarball, &deb].into_iter().filter_map(|path| path.file_name()));
    fs::write(folder.join("SHA256SUMS"), process::output(sum.current_dir(folder))? + "\n")?;
    Ok(Packages { tarball, deb })
}

/// The binary needs the C library that it was linked with, or a later one.
fn control(architecture: &str) -> Result<String> {
    let libc = process::output(Command::new("getconf").arg("GNU_LIBC_VERSION"))?;
    let libc = libc.trim_start_matches("glibc ");
    Ok(format!(
        "Package: intutic\nVersion: {VERSION}\nArchitecture: {architecture}\nSection: devel\n\
         Priority: optional\nMaintainer: intutic <intutic@example.com>\n\
         Depends: libc6 (>= {libc}), libgcc-s1\nRecommends: ca-certificates, git, sudo\n\
         Description: sandbox for AI agents, with signed evidence of their traffic\n"
    ))
}

/// Each installed binary must pass the demo, which runs in a folder of its own.
fn try_installs(Packages { tarball, deb }: &Packages) -> Result<()> {
    let testnet = build::debug()?.join("testnet");
    let scratch = PathBuf::from(process::output(Command::new("mktemp").arg("-d"))?);
    let [unpacked, extracted, installed] =
        ["tarball", "deb", "cargo"].map(|name| scratch.join(name));
    fs::create_dir(&unpacked)?;
    process::run(
        Command::new("tar")
            .arg("-xzf")
            .arg(tarball)
            .args(["--strip-components=1", "-C"])
            .arg(&unpacked),
    )?;
    process::run(Command::new("dpkg-deb").arg("-x").arg(deb).arg(&extracted))?;

    // It takes the latest commit. A debug build can reuse most of what the tests have built.
    let mut install = cargo::outside_workspace("install");
    // The checkout's cargo configuration sets this, and a user's `cargo install --git` does not.
    install.env_remove("AWS_LC_SYS_NO_JITTER_ENTROPY");
    let url = format!("file://{}", workspace::root().display());
    install.args(["--locked", "--debug", "--git", &url, "intutic-agent", "--root"]).arg(&installed);
    process::run(install.arg("--target-dir").arg(workspace::target()?).current_dir(&scratch))?;

    for prefix in [unpacked, extracted.join("usr"), installed] {
        let binary = prefix.join("bin/intutic");
        let mut demo = root::command("env")?;
        demo.arg(format!("INTUTIC_BIN={}", binary.display())).arg(&testnet).arg("demo");
        process::output(demo.current_dir(&scratch))?;
        println!("{} passes the demo", binary.display());
    }
    Ok(fs::remove_dir_all(scratch)?)
}
