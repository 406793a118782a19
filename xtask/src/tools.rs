//! Outside programs: pinned ones are installed under `target/tools`, the rest are the machine's.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, process, workspace};

/// A conda prefix named `folder` that holds the packages `spec`, and no others that they depend on.
pub(crate) fn conda(folder: &str, spec: &str) -> Result<PathBuf> {
    micromamba(folder, spec, &["--no-deps"])
}

/// A conda prefix named `folder` that holds the packages `spec` and all that they depend on.
pub(crate) fn conda_with_dependencies(folder: &str, spec: &str) -> Result<PathBuf> {
    micromamba(folder, spec, &[])
}

fn micromamba(folder: &str, spec: &str, flags: &[&str]) -> Result<PathBuf> {
    install_once(folder, spec, |prefix| {
        require(&["micromamba"])?;
        process::run(
            Command::new("micromamba")
                .args(["create", "--yes", "--quiet"])
                .args(flags)
                .args(["--override-channels", "--channel", "conda-forge", "--prefix"])
                .arg(prefix)
                .args(spec.split(' ')),
        )
    })
}

/// A folder whose `bin` holds the programs of the crate `spec`.
pub(crate) fn cargo(folder: &str, spec: &str) -> Result<PathBuf> {
    install_once(folder, spec, |prefix| {
        let mut install = cargo::outside_workspace("install");
        process::run(install.args(["--quiet", "--locked", "--debug", spec, "--root"]).arg(prefix))
    })
}

/// An npm prefix named `folder` that holds the packages `specs`.
pub(crate) fn npm(folder: &str, specs: &[&str]) -> Result<PathBuf> {
    install_once(folder, &specs.join(" "), |prefix| {
        require(&["npm"])?;
        process::run(
            Command::new("npm")
                .args(["install", "--save-exact", "--no-audit", "--no-fund", "--prefix"])
                .arg(prefix)
                .args(specs),
        )
    })
}

/// A folder that holds the files of these Debian packages, which are not installed.
pub(crate) fn debian(folder: &str, packages: &[&str]) -> Result<PathBuf> {
    install_once(folder, &packages.join(" "), |prefix| {
        fs::create_dir(prefix)?;
        process::run(Command::new("apt-get").arg("download").args(packages).current_dir(prefix))?;
        for archive in fs::read_dir(prefix)?.collect::<Result<Vec<_>, _>>()? {
            process::run(Command::new("dpkg-deb").arg("-x").arg(archive.path()).arg(prefix))?;
            fs::remove_file(archive.path())?;
        }
        Ok(())
    })
}

/// A Python virtual environment named `folder` that holds the packages `specs`.
pub(crate) fn venv(folder: &str, specs: &[&str]) -> Result<PathBuf> {
    install_once(folder, &specs.join(" "), |prefix| {
        process::run(Command::new("python3").args(["-m", "venv"]).arg(prefix))?;
        process::run(
            Command::new(prefix.join("bin/python"))
                .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"])
                .args(specs),
        )
    })
}

/// Fails, naming them, if any of `programs` is not on `PATH`.
pub(crate) fn require(programs: &[&str]) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_missing = |name: &&str| !env::split_paths(&path).any(|dir| dir.join(name).is_file());
    let missing: Vec<&str> = programs.iter().copied().filter(is_missing).collect();
    ensure!(missing.is_empty(), "not found on PATH, please install: {}", missing.join(", "));
    Ok(())
}

/// The stamp is written last, so an install that was cut short or is out of date is made anew.
fn install_once(
    folder: &str,
    spec: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let prefix = workspace::tools().join(folder);
    let stamp = prefix.join(".installed");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == spec) {
        return Ok(prefix);
    }
    eprintln!("Installing {spec} in {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(&prefix)
            .with_context(|| format!("cannot clear {}", prefix.display()))?;
    }
    fs::create_dir_all(workspace::tools())?;
    install(&prefix).with_context(|| format!("cannot install {spec}"))?;
    fs::write(stamp, spec)?;
    Ok(prefix)
}
