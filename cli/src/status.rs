//! `bucketworks status`.

use anyhow::Result;
use bucketworks_client::WorkerStatus;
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
    let rows: Vec<_> =
        [head.map(str::to_owned)].into_iter().chain(status.workers.iter().map(cells)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let mut text =
        format!("jobs in progress: {}, holding {}\n", status.jobs, ByteSize(status.buffered_bytes));
    for row in &rows {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}  ", width(column)));
        text = text + "\n" + cells.collect::<String>().trim_end();
    }
    let workers = status.workers.iter().map(|worker| {
        json!({
            "name": worker.name, "address": worker.address, "state": worker.state.to_string(),
            "backend": worker.backend, "threads": worker.threads, "speed": worker.speed,
            "tasks": worker.tasks, "backlog_seconds": worker.backlog.as_secs_f64(),
            "memory_bytes": worker.memory_bytes, "base_bytes": worker.base_bytes,
            "table_bytes": worker.table_bytes, "points": worker.points, "warm_points": worker.warm_points,
        })
    });
    let json = json!({ "jobs": status.jobs, "buffered_bytes": status.buffered_bytes, "workers": workers.collect::<Vec<_>>() });
    Ok(Output { text, json })
}
