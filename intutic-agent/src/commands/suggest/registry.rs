//! Tells the requests that go to a package registry, whose paths differ with every dependency.

use intutic_evidence::event::Process;
use intutic_wire::words::{fits, listed};

const PACKAGE_MANAGERS: &str =
    "npm npx pnpm yarn pip pip3 uv poetry pdm cargo go gem bundle composer";
/// The shapes of registries' paths, for a client with another name, as in `python -m pip`.
const PATHS: &str = "*/-/*.tgz */simple/*/ *.whl *.whl.metadata *.crate */@v/* *.pom *.gem *.nupkg";

pub(super) fn is_for_package(sender: &Process, method: &str, path: &str) -> bool {
    // npm puts its command after its name.
    let name = sender.name.split(' ').next().unwrap_or_default();
    let program = sender.executable.as_deref().and_then(|path| path.rsplit('/').next());
    matches!(method, "GET" | "HEAD")
        && !path.ends_with("/info/refs")
        && (program.into_iter().chain([name]).any(|own| listed(PACKAGE_MANAGERS, own))
            || PATHS.split(' ').any(|own| fits(own, path)))
}
