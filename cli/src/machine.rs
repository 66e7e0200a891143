//! `bucketworks groups` and `bucketworks doctor`: what this binary can do on this machine.

use anyhow::Result;
use bucketworks_backend::{Backend, BackendKind, Cpu, Options};
use bucketworks_curves::{Group, PointCodec, PointEncoding};
use serde_json::json;
use strum::VariantArray;
use sysinfo::{
    CpuRefreshKind, MemoryRefreshKind, Pid, Process, ProcessRefreshKind, ProcessesToUpdate,
    RefreshKind, System,
};

use crate::{Output, backends::EngineFlags, settings::defaults};

/// The part of its memory that a worker gives to bases by default, and again to tables.
pub(crate) const BASE_PERCENT: u64 = 35;
/// The part that it gives to work in progress.
pub(crate) const TASK_PERCENT: u64 = 20;

/// The memory that this process may use: the lowest limit of its cgroup and of those above it, as a
/// container or a systemd unit sets one, or else all of the machine's.
pub(crate) fn memory() -> Result<u64> {
    let mut system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    )?;
    let (id, nothing) = (Pid::from_u32(std::process::id()), ProcessRefreshKind::nothing());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, nothing);
    let limits = system.process(id).and_then(Process::cgroup_limits);
    // If the process's own cgroup does not account for memory, a container's may still.
    let limits = limits.or_else(|| system.cgroup_limits());
    Ok(limits.map_or(system.total_memory(), |limits| limits.total_memory))
}

pub(crate) fn percent(bytes: u64, percent: u64) -> u64 {
    bytes / 100 * percent
}

pub(crate) fn groups() -> Output {
    let mut lines =
        vec![format!("{:12}  scalar bits  scalar bytes  raw point bytes  encodings", "group")];
    let mut rows = Vec::new();
    for &group in Group::ALL {
        let encodings = PointEncoding::VARIANTS
            .iter()
            .filter(|&&encoding| PointCodec::new(group, encoding).is_ok());
        let encodings: Vec<&str> = encodings.map(Into::into).collect();
        let (bits, scalar, point) =
            (group.scalar_bits(), group.scalar_bytes(), group.point_bytes());
        lines.push(format!(
            "{group:12}  {bits:11}  {scalar:12}  {point:15}  {}",
            encodings.join(" ")
        ));
        rows.push(json!({ "name": group.name(), "scalar_bits": bits, "scalar_bytes": scalar, "point_bytes": point, "encodings": encodings }));
    }
    Output { text: lines.join("\n"), json: rows.into() }
}

/// Runs every group's known-answer test, and returns the time of a BN254 multiplication.
fn examine(backend: BackendKind) -> Result<f64, bucketworks_backend::Error> {
    let mut options = Options::default();
    options.backend = backend;
    let cpu = Cpu::new(&options)?;
    Group::ALL.iter().try_for_each(|&group| cpu.prove(group))?;
    cpu.multiplication_nanos(Group::Bn254G1)
}

pub(crate) fn doctor() -> Result<Output> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()))?;
    let brand = system.cpus().first().map_or("unknown", sysinfo::Cpu::brand);
    let (chosen, memory) = (Cpu::new(&Options::default())?, memory()?);
    let (threads, engine) = (chosen.threads(), defaults::<EngineFlags>()?);
    let name = engine.local()?.backend();

    let mut lines = vec![
        format!("cpu       {brand}, {threads} threads"),
        format!("memory    {}", bytesize::ByteSize(memory)),
    ];
    let cards = bucketworks_gpu::KINDS.map(|backend| {
        let found = engine
            .gpu_through(backend)
            .map(|gpu| format!("{} passes a known-answer test", gpu.device_name()));
        (<&str>::from(backend), found)
    });
    let processors = Cpu::KINDS.map(|backend| {
        let passes = "passes the known-answer test of every group";
        let found = examine(backend)
            .map(|nanos| format!("{passes}; {nanos:.1} ns per BN254 multiplication"));
        (backend.into(), found.map_err(Into::into))
    });
    let mut backends = Vec::new();
    for (backend, found) in cards.into_iter().chain(processors) {
        let verdict = found.as_ref().map_or_else(ToString::to_string, String::clone);
        lines.push(format!("{backend:9} {verdict}"));
        backends.push(json!({ "name": backend, "usable": found.is_ok(), "detail": verdict }));
    }
    lines.push(format!(
        "chosen    {name}: the first in this list, fastest first, that passes and is no CPU behind OpenCL"
    ));
    let json = json!({ "cpu": brand, "threads": threads, "memory_bytes": memory, "backends": backends, "chosen": name });
    Ok(Output { text: lines.join("\n"), json })
}
