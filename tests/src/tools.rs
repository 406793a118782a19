//! Finds programs, by paths that still work with an empty environment and a fresh `HOME`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Process;

pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The product: `INTUTIC_BIN`, or else the one built with the running executable.
pub fn intutic() -> String {
    let built = || build_folder().join("intutic");
    let path = env::var_os("INTUTIC_BIN").map_or_else(built, PathBuf::from);
    existing(&path, "build it, or go through `cargo xtask`")
}

pub fn claude() -> String {
    installed("npm/node_modules/.bin/claude")
}

pub fn vercel_modules() -> String {
    installed("vercel/node_modules/ai/package.json").replace("/ai/package.json", "")
}

/// The folder of the library, for `require`.
pub fn playwright() -> String {
    installed("playwright/node_modules/playwright-core/package.json").replace("/package.json", "")
}

/// A script for [`node`].
pub fn codex() -> String {
    installed("codex/node_modules/.bin/codex")
}

/// A script for [`node`].
pub fn gemini() -> String {
    installed("gemini/node_modules/.bin/gemini")
}

/// A Python that has the providers' SDKs.
pub fn sdk_python() -> String {
    installed("python/bin/python")
}

/// A Python that has boto3 and Ollama's client.
pub fn aws_python() -> String {
    installed("aws-python/bin/python")
}

pub fn pnpm() -> String {
    installed("pnpm/node_modules/.bin/pnpm")
}

/// The last pnpm that reads npm's kind of settings.
pub fn pnpm_10() -> String {
    installed("pnpm-10/node_modules/.bin/pnpm")
}

/// A `node_modules` that has MongoDB's driver and guards against private addresses.
pub fn node_clients() -> String {
    installed("node-clients/node_modules/mongodb/package.json").replace("/mongodb/package.json", "")
}

pub fn git_lfs() -> String {
    installed("git-lfs/bin/git-lfs")
}

pub fn uv() -> String {
    installed("python-tools/bin/uv")
}

/// A Python that has uv and pre-commit, whose programs lie beside it.
pub fn tools_python() -> String {
    installed("python-tools/bin/python")
}

pub fn go() -> String {
    installed("go/go/bin/go")
}

pub fn gh() -> String {
    installed("gh/bin/gh")
}

pub fn kubectl() -> String {
    installed("kubectl/bin/kubectl")
}

/// One of PostgreSQL's programs, such as `psql`.
pub fn postgresql(program: &str) -> String {
    installed(&format!("postgresql/bin/{program}"))
}

/// The Python that it belongs to lies beside it.
pub fn pytest() -> String {
    installed("pytest/bin/pytest")
}

pub fn cosign() -> String {
    installed("cosign/bin/cosign")
}

pub fn actionlint() -> String {
    installed("actionlint/bin/actionlint")
}

pub fn strict_python() -> String {
    installed("strict-python/bin/python3")
}

pub fn mitmproxy() -> String {
    installed("mitmproxy/bin/mitmdump")
}

pub fn seaweedfs() -> String {
    installed("seaweedfs/bin/weed")
}

/// A Python that has the Standard Webhooks library.
pub fn webhooks_python() -> String {
    installed("webhooks/bin/python")
}

pub fn valkey() -> String {
    installed("valkey/bin/valkey-server")
}

/// A script for [`node`].
pub fn asc() -> String {
    installed("assemblyscript/node_modules/.bin/asc")
}

pub fn curl() -> String {
    system("curl", "curl")
}

pub fn git() -> String {
    system("git", "git")
}

pub fn sudo() -> String {
    system("sudo", "sudo")
}

pub fn node() -> String {
    behind_shim(&system("node", "nodejs"), &["-p", "process.execPath"])
}

pub fn python() -> String {
    behind_shim(&system("python3", "python3"), &["-c", "import sys; print(sys.executable)"])
}

/// The machine's `program`, which comes in the Debian package `package`.
pub fn system(program: &str, package: &str) -> String {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path)
        .chain(env::split_paths(SYSTEM_PATH))
        .map(|folder| folder.join(program))
        .find(|candidate| candidate.is_file());
    let found =
        found.unwrap_or_else(|| panic!("{program} is missing: install the package {package}"));
    text(&found)
}

/// Where cargo put the binaries. A test executable is one folder further down.
pub fn build_folder() -> PathBuf {
    let mut folder = env::current_exe().expect("the path of this executable");
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    folder
}

/// A version manager's shim needs the real `HOME`, so the interpreter is asked where it lives.
fn behind_shim(program: &str, question: &[&str]) -> String {
    let answer = Process::run(Command::new(program).args(question));
    answer.assert_exit(0);
    answer.stdout.trim().to_owned()
}

fn installed(name: &str) -> String {
    let cure = "run `cargo xtask test --all`";
    let folder =
        env::var_os("INTUTIC_TOOLS").unwrap_or_else(|| panic!("INTUTIC_TOOLS is not set: {cure}"));
    existing(&Path::new(&folder).join(name), cure)
}

fn existing(path: &Path, cure: &str) -> String {
    assert!(path.is_file(), "{} is missing: {cure}", path.display());
    text(path)
}

/// Text, so that a path goes in one slice with a command's other words.
fn text(path: &Path) -> String {
    path.to_str().expect("a UTF-8 path").to_owned()
}
