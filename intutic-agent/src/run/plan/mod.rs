//! Plans what the agent can see and change: its mounts, its home folder and its environment. While
//! the agent runs, the file watcher enforces what mounts alone cannot.

mod agent_files;
mod confinement;
mod devices;
mod exposure;
mod file_watcher;
mod guarded_copies;
mod hard_links;
mod home_layer;
mod layout;
mod read_only_files;
mod settings_secrets;

pub(super) use confinement::Diagnosis;
pub(crate) use exposure::exposure;
pub(super) use file_watcher::{FileWatcher, LISTED, MAX_NAME_BYTES};
pub(super) use layout::{Layout, RunParts};
pub(super) use settings_secrets::bindings;
