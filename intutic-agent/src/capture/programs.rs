//! Loads and attaches the programs. They stay attached for as long as [`Programs`] lives.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, Sender, channel};

use anyhow::{Context, Result, bail, ensure};
use aya::maps::{Array, HashMap, Map, SockMap};
use aya::programs::{CgroupAttachMode, CgroupSkbAttachType, Program};
use aya::{Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use intutic_common::Counter;
use intutic_evidence::event::Counters;
use intutic_sandbox::{Cgroup, Network};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::tracepoints::{self, TRACEPOINTS, skipped_runs};

pub(crate) static OBJECT: &[u8] = aya::include_bytes_aligned!(concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../intutic-ebpf/intutic.bpf.o"
));

pub(crate) struct Programs {
    ebpf: Ebpf,
    /// The links, by the id of their program.
    links: BTreeMap<String, Link>,
    logger: EbpfLogger<Diagnostics>,
    diagnostics: Receiver<String>,
    /// Why processes are not witnessed, if they are not.
    pub(crate) unwitnessed: Option<String>,
}

/// One attachment of a program, watched through its `fdinfo` file. That file names the program and
/// what it is attached to.
struct Link {
    program: String,
    info: File,
    as_attached: Vec<u8>,
}

impl Programs {
    pub(crate) fn attach(network: &Network, cgroup: &Cgroup, host_ports: &[u16]) -> Result<Self> {
        let mut ebpf = loader()?
            .override_global("NETNS", &network.cookie, true)
            .load(OBJECT)
            .context("cannot load eBPF (the kernel needs CONFIG_BPF_SYSCALL and no lockdown)")?;
        let (sender, diagnostics) = channel();
        let logger = EbpfLogger::init_with_logger(&mut ebpf, Diagnostics(sender))?;
        let listener = ebpf.map_mut("LISTENER").context("the eBPF object has no listener map")?;
        SockMap::try_from(listener)?.set(0, &network.listener, 0)?;
        let ports = ebpf.map_mut("HOST_PORTS").context("the eBPF object has no map of ports")?;
        let mut ports = HashMap::<_, u32, u8>::try_from(ports)?;
        host_ports.iter().try_for_each(|port| ports.insert(u32::from(*port), 1, 0))?;

        let mut names = BTreeMap::new();
        let is_for_traffic = |program: &Program| !matches!(program, Program::RawTracePoint(_));
        for (name, program) in ebpf.programs_mut().filter(|(_, own)| is_for_traffic(own)) {
            attach(program, network, cgroup).with_context(|| {
                format!("cannot attach the eBPF program {name} (it needs CONFIG_CGROUP_BPF)")
            })?;
            names.insert(program.info()?.id().to_string(), name.to_owned());
        }
        let unwitnessed = tracepoints::attach(&mut ebpf, cgroup).err();
        for (name, program) in ebpf.programs().filter(|_| unwitnessed.is_none()) {
            if TRACEPOINTS.contains(&name) {
                names.insert(program.info()?.id().to_string(), name.to_owned());
            }
        }
        let links = find_links(&names)?;
        ensure!(links.len() == names.len(), "an eBPF program has no link to watch");
        // The verifier's whole log would follow the first line.
        let first_line = |error| format!("{error:#}").lines().next().map(str::to_owned);
        Ok(Self { ebpf, links, logger, diagnostics, unwitnessed: unwitnessed.and_then(first_line) })
    }

    /// The ring buffer of events, which [`super::KernelWitness`] reads.
    pub(crate) fn events(&self) -> Result<BorrowedFd<'_>> {
        match self.ebpf.map("EVENTS") {
            Some(Map::RingBuf(map)) => Ok(map.fd().as_fd()),
            _ => bail!("the eBPF object has no event buffer"),
        }
    }

    /// The name of a program that has been detached or replaced, if there is one. A link that was
    /// detached can never be attached again, so a brief detachment is noticed too.
    pub(crate) fn first_detached(&self) -> Option<&str> {
        let is_changed = |link: &&Link| read_info(&link.info).as_ref() != Some(&link.as_attached);
        self.links.values().find(is_changed).map(|link| link.program.as_str())
    }

    pub(crate) fn take_diagnostics(&mut self) -> impl Iterator<Item = String> {
        self.logger.flush();
        self.diagnostics.try_iter()
    }

    pub(crate) fn counters(&self) -> Result<Counters> {
        let map = self.ebpf.map("COUNTERS").context("the eBPF object has no counters")?;
        let slots = Array::<_, u64>::try_from(map)?;
        let read = |counter: Counter| slots.get(&(counter as u32), 0);
        Ok(Counters {
            steered_flows: read(Counter::SteeredFlows)?,
            loopback_flows: read(Counter::LoopbackFlows)?,
            nested_flows: read(Counter::NestedFlows)?,
            refused_datagrams: read(Counter::RefusedDatagrams)?,
            refused_sockets: read(Counter::RefusedSockets)?,
            lost_events: read(Counter::LostEvents)?,
            execs: read(Counter::Execs)?,
            lost_process_events: read(Counter::LostProcessEvents)? + skipped_runs(&self.ebpf),
        })
    }
}

/// Creates the loader without the kernel's type information (BTF), which is slow to parse and which
/// aya does not need for these programs. `EbpfLoader::new` skips it if it cannot open the file, so the limit
/// on open files is set to zero during that call.
fn loader<'a>() -> Result<EbpfLoader<'a>> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, 0, hard)?;
    let loader = EbpfLoader::new();
    setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
    Ok(loader)
}

fn attach(program: &mut Program, network: &Network, cgroup: &Cgroup) -> Result<()> {
    // A link takes no attach flags. Its program always runs in addition to those of parent cgroups.
    let mode = CgroupAttachMode::Single;
    match program {
        Program::SkLookup(program) => {
            program.load()?;
            program.attach(&network.namespace)?;
        }
        Program::CgroupSock(program) => {
            program.load()?;
            program.attach(cgroup, mode)?;
        }
        Program::CgroupSockAddr(program) => {
            program.load()?;
            program.attach(cgroup, mode)?;
        }
        Program::CgroupSkb(program) => {
            program.load()?;
            program.attach(cgroup, CgroupSkbAttachType::Egress, mode)?;
        }
        Program::SockOps(program) => {
            program.load()?;
            program.attach(cgroup, mode)?;
        }
        _ => bail!("it is of an unexpected type"),
    }
    Ok(())
}

/// Finds each program's link in `/proc`, since aya exposes neither a link's descriptor nor its
/// target.
fn find_links(programs: &BTreeMap<String, String>) -> Result<BTreeMap<String, Link>> {
    let mut links = BTreeMap::new();
    for entry in fs::read_dir("/proc/self/fdinfo")? {
        let Ok(info) = File::open(entry?.path()) else { continue };
        let as_attached = read_info(&info).unwrap_or_default();
        let text = String::from_utf8_lossy(&as_attached).into_owned();
        let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        if let (Some(_), Some(id)) = (field("link_type:"), field("prog_id:"))
            && let Some(program) = programs.get(id)
        {
            links.insert(id.to_owned(), Link { program: program.clone(), info, as_attached });
        }
    }
    Ok(links)
}

fn read_info(info: &File) -> Option<Vec<u8>> {
    let mut text = [0; 1024];
    info.read_at(&mut text, 0).ok().map(|length| text[..length].to_vec())
}

struct Diagnostics(Sender<String>);

impl log::Log for Diagnostics {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let _ = self.0.send(record.args().to_string());
    }

    fn flush(&self) {}
}
