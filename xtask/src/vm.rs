//! `test --vm`: the tests that depend on the kernel, on Debian's Linux 6.1 under QEMU.
//!
//! The guest has no network device. Its root is this machine's, shared read-only.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{build, cargo, process, root, tools, workspace};

const QEMU: &str = "qemu-system-x86_64";
/// Emulated, so that it needs no KVM.
const MACHINE: &str =
    "-accel tcg -smp 2 -m 3G -nic none -display none -no-reboot -monitor none -serial stdio";
const TIME_LIMIT: &str = "40m";

/// A set of tests to run in the guest.
pub(crate) struct Selection {
    processor: &'static str,
    features: &'static [&'static str],
    /// Each test executable, and the tests of it that run.
    suites: [(&'static str, &'static str); 2],
}

/// The processor has no AVX2, which tests the portable scanner.
pub(crate) const KERNEL: Selection = Selection {
    processor: "Nehalem",
    features: &[],
    suites: [
        (
            "sandbox",
            "confinement:: evidence:: failure:: ledgers:: processes:: tested:: home::what_is_written",
        ),
        ("proxy", "egress::"),
    ],
};

/// Real clients and test suites under the process witness. Some of them need a recent processor.
pub(crate) const REAL_CLIENTS: Selection = Selection {
    processor: "max",
    features: &["--features=intutic-tests/outside"],
    suites: [("outside", "suites::"), ("agents", "scripts::")],
};

/// In the order in which they load.
const MODULES: &str = "drivers/virtio/virtio_ring drivers/virtio/virtio \
    drivers/virtio/virtio_pci_legacy_dev drivers/virtio/virtio_pci_modern_dev \
    drivers/virtio/virtio_pci fs/netfs/netfs fs/fscache/fscache net/9p/9pnet net/9p/9pnet_virtio \
    fs/9p/9p fs/overlayfs/overlay";
const PASSED: &str = "Every test passed on Linux 6.1.";

pub(crate) fn run(selection: &Selection, filter: Option<&str>) -> Result<()> {
    tools::require(&[QEMU, "apt-get", "dpkg-deb"])?;
    let package = kernel_package()?;
    let files = tools::debian("vm", &[&package, "busybox-static"])?;
    let release = package.trim_start_matches("linux-image-");
    let initrd = pack(&files, release, &commands(selection, filter)?)?;

    // As root, since the guest's tests copy all of `/etc`.
    let mut qemu = root::command("timeout")?;
    qemu.args(["--foreground", TIME_LIMIT, QEMU]).args(MACHINE.split_whitespace());
    qemu.args(["-cpu", selection.processor])
        .arg("-kernel")
        .arg(files.join(format!("boot/vmlinuz-{release}")))
        .arg("-initrd")
        .arg(initrd);
    qemu.args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off", "-virtfs"]);
    qemu.arg("local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap");
    let mut guest = qemu.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut has_passed = false;
    for line in BufReader::new(guest.stdout.take().context("a pipe")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
        has_passed |= line == PASSED;
        println!("{}", line.replace(char::is_control, ""));
    }
    ensure!(guest.wait()?.success() && has_passed, "the tests in the guest did not all pass");
    Ok(())
}

fn kernel_package() -> Result<String> {
    let search = ["search", "--names-only", r"^linux-image-6\.1\.0-[0-9]+-amd64$"];
    let listed = process::output(Command::new("apt-cache").args(search))?;
    let names = listed.lines().filter_map(|line| line.split(' ').next());
    let latest = names.max_by_key(|name| (name.len(), *name)).map(str::to_owned);
    latest.context("apt knows no Linux 6.1; add Debian 12's sources, and run `apt-get update`")
}

/// Builds the tests, and gives the shell commands that run them.
fn commands(selection: &Selection, filter: Option<&str>) -> Result<String> {
    let product = quoted(&build::binary_under_test()?);
    let mut build = cargo::command("build");
    build.args(["--workspace", "--bins", "--tests", "--message-format=json-render-diagnostics"]);
    build.args(selection.features);
    let built = process::output(&mut build)?;
    let executables =
        built.split(r#""executable":""#).skip(1).filter_map(|own| own.split('"').next());
    let tools = quoted(&workspace::tools());
    let mut commands =
        format!("export INTUTIC_BIN={product} INTUTIC_TOOLS={tools} INTUTIC_EMULATED=1");
    for (suite, tests) in selection.suites {
        let is_it = |path: &&str| path.contains(&format!("/deps/{suite}-"));
        let executable = executables.clone().find(is_it).context("cargo built no such test")?;
        let tests = filter.map_or(tests.to_owned(), |filter| quoted(filter.as_ref()));
        commands += &format!(" && {} --color=never {tests}", quoted(executable.as_ref()));
    }
    Ok(commands)
}

fn pack(files: &Path, release: &str, commands: &str) -> Result<PathBuf> {
    let (folder, busybox) = (workspace::target()?.join("vm"), files.join("bin/busybox"));
    let tree = folder.join("tree");
    fs::create_dir_all(&tree)?;
    fs::copy(&busybox, tree.join("busybox"))?;
    for (number, name) in MODULES.split_whitespace().enumerate() {
        let module = files.join(format!("lib/modules/{release}/kernel/{name}.ko"));
        fs::copy(&module, tree.join(format!("{number}.ko")))
            .context(module.display().to_string())?;
    }
    let kept = [workspace::root(), workspace::target()?].map(|own| quoted(&own)).join(" ");
    fs::write(tree.join("tests"), format!("{commands} && uname -r && echo '{PASSED}'\n"))?;
    fs::write(tree.join("kept"), format!("set -- {kept}\n"))?;
    fs::write(tree.join("init"), include_str!("vm-init.sh"))?;
    let script = r#"chmod +x init && "$0" find . | "$0" cpio -o -H newc >../initrd"#;
    process::run(Command::new("sh").args(["-c", script]).arg(busybox).current_dir(tree))?;
    Ok(folder.join("initrd"))
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
