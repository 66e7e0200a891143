//! `bucketworks status`.

use anyhow::Result;
use bucketworks_client::{DownWorker, LabelStatus, WorkerStatus};
use bytesize::ByteSize;
use serde_json::json;

use crate::{Output, flags::Server};

fn cells(worker: &WorkerStatus) -> [String; 10] {
    [
        worker.name.clone(),
        worker.address.clone(),
        worker.state.to_string(),
        format!("{} x{}", worker.backend, worker.threads),
        format!("{:.0}M/s", worker.speed / 1e6),
        worker.tasks.to_string(),
        format!("{:.1}s", worker.backlog.as_secs_f64()),
        ByteSize(worker.base_bytes).to_string(),
        ByteSize(worker.table_bytes).to_string(),
        format!("{}/{}", worker.warm_points, worker.points),
    ]
}

fn down_cells(worker: &DownWorker) -> [String; 5] {
    let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".to_owned());
    [
        or_dash(&worker.name),
        or_dash(&worker.address),
        worker.host.clone(),
        format!("{}s", worker.time.as_secs()),
        worker.cause.clone(),
    ]
}

fn label_cells(label: &LabelStatus) -> [String; 4] {
    [
        label.label.clone(),
        label.jobs.to_string(),
        ByteSize(label.buffered_bytes).to_string(),
        format!("{:.1}s", label.worker_time.as_secs_f64()),
    ]
}

/// Aligned columns, with a line break before each row.
fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [head.map(str::to_owned)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let line = |row: &[String; N]| {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        format!("\n{}", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

pub(crate) async fn run(server: &Server) -> Result<Output> {
    let status = server.connect().await?.status().await?;
    let head = [
        "worker",
        "address",
        "state",
        "backend",
        "speed",
        "tasks",
        "backlog",
        "bases",
        "tables",
        "warm points",
    ];
    let mut text =
        format!("jobs in progress: {}, holding {}\n", status.jobs, ByteSize(status.buffered_bytes));
    text += &table(head, status.workers.iter().map(cells));
    if !status.down_workers.is_empty() {
        let head = ["worker", "address", "host", "down for", "cause"];
        text += &format!("\n{}", table(head, status.down_workers.iter().map(down_cells)));
    }
    if status.labels.iter().any(|one| one.label != "default") {
        let head = ["label", "jobs", "holding", "computed"];
        text += &format!(
            "\n{}\n\nthis token has the label {}, and priorities up to {}",
            table(head, status.labels.iter().map(label_cells)),
            status.label,
            status.max_priority
        );
    }
    for warning in &status.warnings {
        text += &format!("\n\nWARNING: {warning}");
    }
    let down_workers = status.down_workers.iter().map(|worker| {
        json!({
            "name": worker.name, "address": worker.address, "host": worker.host,
            "cause": worker.cause, "seconds": worker.time.as_secs_f64(),
        })
    });
    let labels = status.labels.iter().map(|label| {
        json!({
            "label": label.label, "jobs": label.jobs, "buffered_bytes": label.buffered_bytes,
            "worker_seconds": label.worker_time.as_secs_f64(),
        })
    });
    let workers = status.workers.iter().map(|worker| {
        json!({
            "name": worker.name, "address": worker.address, "state": worker.state.to_string(),
            "backend": worker.backend, "threads": worker.threads, "speed": worker.speed,
            "tasks": worker.tasks, "backlog_seconds": worker.backlog.as_secs_f64(),
            "memory_bytes": worker.memory_bytes, "base_bytes": worker.base_bytes,
            "table_bytes": worker.table_bytes, "points": worker.points, "warm_points": worker.warm_points,
        })
    });
    let json = json!({
        "jobs": status.jobs, "buffered_bytes": status.buffered_bytes,
        "workers": workers.collect::<Vec<_>>(), "labels": labels.collect::<Vec<_>>(),
        "label": status.label, "max_priority": status.max_priority.to_string(),
        "down_workers": down_workers.collect::<Vec<_>>(), "warnings": status.warnings,
    });
    Ok(Output { text, json })
}
