//! What `/proc` shows of a process: its command line, and the `intutic exec` nodes above it.
//! The proxy needs these only where the kernel does not witness processes.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use intutic_policy::Launch;

/// The first argument of the wrapper process that `intutic exec` keeps as the parent of a node. The
/// second argument describes the node.
pub const MARK: &str = "exec-node";
/// The variable that also describes the node, for a process that outlives the wrapper.
pub const VARIABLE: &str = "INTUTIC_NODE";

/// The kernel gives the machine's first pid namespace this inode.
const ROOT_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

/// The program and its script come within this much of a command line.
const COMMAND_LINE_BYTES: u64 = 8192;
const ENVIRONMENT_BYTES: u64 = 256 << 10;
const GENERATIONS: usize = 256;

/// Whether the pids that eBPF reports are valid in our `/proc`. In a container they are not.
pub fn shares_kernel_pids() -> bool {
    fs::metadata("/proc/self/ns/pid").is_ok_and(|own| own.ino() == ROOT_PID_NAMESPACE)
}

/// Returns `pid` and its ancestors below the sandbox's init, each with its command line.
pub fn in_sandbox(pid: u32) -> impl Iterator<Item = (u32, Vec<String>)> {
    let ancestors = std::iter::successors(Some(pid), |pid| parent(*pid)).take(GENERATIONS);
    let lines = ancestors.map(|pid| (pid, command_line(pid)));
    // Init is a fork of the supervisor.
    lines.take_while(|(_, words)| words.get(1).is_none_or(|word| word != "supervise"))
}

/// Returns the nodes above `pid`, nearest first, each with its wrapper's pid if that still runs.
pub fn launches(pid: u32) -> Vec<(Launch, Option<u32>)> {
    let inside = in_sandbox(pid);
    let mut launches =
        Vec::from_iter(inside.filter_map(|(pid, words)| Some((launch_in(&words)?, Some(pid)))));
    let described = variable(pid, VARIABLE);
    if let Some(inherited) = described.and_then(|text| serde_json::from_str::<Launch>(&text).ok())
        && launches.first().is_none_or(|(nearest, _)| nearest.depth < inherited.depth)
    {
        launches.insert(0, (inherited, None));
    }
    launches
}

/// Whether `pid` is still the wrapper process of `node`.
pub(crate) fn is_running(node: &str, pid: u32) -> bool {
    launch_in(&command_line(pid)).is_some_and(|launch| launch.node == node)
}

/// A variable of the environment that the process was started with.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    environment(pid).into_iter().find_map(|(own, value)| (own == name).then_some(value))
}

pub(crate) fn environment(pid: u32) -> Vec<(String, String)> {
    let environment = read(pid, "environ", ENVIRONMENT_BYTES);
    let entries = environment.split('\0').filter_map(|entry| entry.split_once('='));
    entries.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

pub fn command_line(pid: u32) -> Vec<String> {
    read(pid, "cmdline", COMMAND_LINE_BYTES).split_terminator('\0').map(str::to_owned).collect()
}

/// In `stat` the process's name may contain anything, so the fields are counted from the last `)`.
pub(crate) fn parent(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    fields.split_whitespace().nth(1)?.parse().ok().filter(|parent| *parent > 0)
}

pub(crate) fn launch_in(words: &[String]) -> Option<Launch> {
    let [_, mark, described, ..] = words else { return None };
    (mark == MARK).then(|| serde_json::from_str(described).ok())?
}

/// Returns an empty text if the process has exited, or we may not read the file.
fn read(pid: u32, part: &str, most: u64) -> String {
    let mut bytes = Vec::with_capacity(COMMAND_LINE_BYTES as usize);
    if let Ok(file) = File::open(format!("/proc/{pid}/{part}")) {
        let _ = file.take(most).read_to_end(&mut bytes);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
