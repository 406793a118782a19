//! Calls cargo, and undoes what cargo and rustup added to our own environment.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::workspace;

/// `cargo SUBCOMMAND` on this workspace.
pub(crate) fn command(subcommand: &str) -> Command {
    let mut cargo = outside_workspace(subcommand);
    cargo.arg("--manifest-path").arg(workspace::root().join("Cargo.toml"));
    cargo
}

pub(crate) fn outside_workspace(subcommand: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.arg(subcommand);
    // Build scripts watch some of these, and would run again after each plain `cargo build`.
    remove_package_variables(&mut cargo);
    cargo
}

/// Gives `command` the environment that `cargo xtask` was typed in, as far as that can be told.
pub(crate) fn restore_callers_environment(command: &mut Command) -> Result<()> {
    remove_package_variables(command);
    command.env_remove("CARGO").env_remove("RUST_RECURSION_COUNT");
    command.env_remove("RUSTUP_TOOLCHAIN_SOURCE");
    if env::var_os("RUSTUP_TOOLCHAIN_SOURCE").is_none_or(|source| source != "env") {
        command.env_remove("RUSTUP_TOOLCHAIN");
    }
    for (name, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        if env::var_os(name).map(PathBuf::from) == env::home_dir().map(|home| home.join(default)) {
            command.env_remove(name);
        }
    }
    match callers_library_path()?.as_slice() {
        [] => command.env_remove("LD_LIBRARY_PATH"),
        folders => command.env("LD_LIBRARY_PATH", env::join_paths(folders)?),
    };
    Ok(())
}

fn remove_package_variables(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_"];
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
}

/// Cargo and rustup put folders of the build and of the toolchain ahead of the caller's.
fn callers_library_path() -> Result<Vec<PathBuf>> {
    let Some(path) = env::var_os("LD_LIBRARY_PATH") else { return Ok(Vec::new()) };
    let target = workspace::target()?;
    let cargo = env::var_os("CARGO").unwrap_or_default();
    let toolchain = Path::new(&cargo).ancestors().nth(2).map(|sysroot| sysroot.join("lib"));
    let was_added = |folder: &PathBuf| {
        folder.starts_with(&target)
            || toolchain
                .as_ref()
                .is_some_and(|lib| folder == lib || folder.starts_with(lib.join("rustlib")))
    };
    Ok(env::split_paths(&path).skip_while(was_added).collect())
}
