//! How `bucketworks bases` prints sets, keys, their tables and their faults.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};
use bucketworks_client::{BaseSet, Integrity, Warmth};
use bytesize::ByteSize;
use serde_json::{Value, json};

use crate::Output;

/// An error lists at most this many chunks of one kind in a set.
const LISTED_CHUNKS: usize = 16;

fn bytes(set: &BaseSet) -> u64 {
    set.count.saturating_mul(set.group.point_bytes() as u64)
}

/// In RFC 3339, which has no form for a time that is absurdly far off.
fn date(time: Option<SystemTime>) -> Option<String> {
    let is_near =
        |time: &SystemTime| time.duration_since(UNIX_EPOCH).is_ok_and(|t| t.as_secs() < 1 << 37);
    time.filter(is_near).map(|time| humantime::format_rfc3339_seconds(time).to_string())
}

fn dates(set: &BaseSet) -> [String; 2] {
    [set.added, set.last_used].map(|time| date(time).unwrap_or_else(|| "-".to_owned()))
}

pub(super) fn json(set: &BaseSet) -> Value {
    json!({
        "id": set.id,
        "group": set.group.name(),
        "count": set.count,
        "subgroup_checked": set.subgroup_checked,
        "names": set.names,
        "leased": set.leased,
        "bytes": bytes(set),
        "added": date(set.added),
        "last_used": date(set.last_used),
        "orphaned": set.orphaned,
    })
}

/// A line for each set. No column but the last has a space in it.
pub(super) fn list(sets: &[BaseSet], long: bool) -> Output {
    let row = |set @ BaseSet { id, group, count, .. }: &BaseSet| {
        if !long {
            return format!("{id}  {group:12}  {count:>9}  {}", set.names.join(" "));
        }
        let (size, [added, used]) = (ByteSize(bytes(set)).to_string().replace(' ', ""), dates(set));
        let names = match set {
            BaseSet { leased: true, .. } => "(leased)".to_owned(),
            BaseSet { orphaned: true, .. } => "(orphaned)".to_owned(),
            _ => set.names.join(" "),
        };
        format!("{id}  {group:12}  {count:>9}  {size:>9}  {added:20}  {used:20}  {names}")
    };
    Output {
        text: sets.iter().map(row).collect::<Vec<_>>().join("\n"),
        json: sets.iter().map(json).collect(),
    }
}

pub(super) fn tables(workers: &[Warmth]) -> Output {
    let line =
        |Warmth { worker, points, warm_points, table_bytes, layout, failure, .. }: &Warmth| {
            let state = failure.clone().unwrap_or(format!("{warm_points} of {points} points warm"));
            format!("tables    {worker}: {layout}; {state}; {}", ByteSize(*table_bytes))
        };
    let json = |one: &Warmth| json!({ "worker": one.worker, "points": one.points, "warm_points": one.warm_points, "table_bytes": one.table_bytes, "layout": one.layout, "failure": one.failure });
    let lines = workers.iter().map(line).reduce(|lines, line| lines + "\n" + &line);
    Output {
        text: lines.unwrap_or_else(|| "tables    cold: no worker holds these points".to_owned()),
        json: workers.iter().map(json).collect(),
    }
}

pub(super) fn show(set @ BaseSet { id, group, count, .. }: &BaseSet, workers: &[Warmth]) -> Output {
    let (tables, [added, used], size) = (tables(workers), dates(set), ByteSize(bytes(set)));
    let (names, subgroup) =
        (set.names.join(" "), if set.subgroup_checked { "checked" } else { "trusted" });
    let kept = match set {
        BaseSet { leased: true, .. } => "while it is used (leased)",
        BaseSet { orphaned: true, .. } => "until it is pruned (orphaned)",
        _ => "for good",
    };
    let text = format!(
        "id        {id}\nnames     {names}\ngroup     {group}\npoints    {count}\nsize      {size}\nsubgroup  {subgroup}\nkept      {kept}\nadded     {added}\nused      {used}\n{}",
        tables.text
    );
    let mut json = json(set);
    json["tables"] = tables.json;
    Output { text, json }
}

/// What is printed of each section of a key, as one output. In text, `between` parts the sections.
pub(super) fn key(name: &str, sections: Vec<(String, Output)>, between: &str) -> Output {
    let texts: Vec<_> = sections.iter().map(|(_, output)| &*output.text).collect();
    let text = texts.join(between);
    let sections: Value = sections.into_iter().map(|(name, output)| (name, output.json)).collect();
    Output { text, json: json!({ "name": name, "sections": sections }) }
}

/// A summary if all is sound, and otherwise an error with a line for each set that is not.
pub(super) fn integrity(sets: &[Integrity]) -> Result<Output> {
    let faults: Vec<_> = sets.iter().filter(|set| !set.is_sound()).map(fault).collect();
    if !faults.is_empty() {
        let advice = "one `bases add` of a set's points, under its name, mends it";
        bail!("the store is damaged; {advice}\n{}", faults.join("\n"));
    }
    let chunks: u64 = sets.iter().map(|set| u64::from(set.chunks)).sum();
    Ok(Output {
        text: format!("sound: sets {}, chunks {chunks}", sets.len()),
        json: json!({ "sets": sets.len(), "chunks": chunks }),
    })
}

fn fault(set: &Integrity) -> String {
    let chunks = |kind, indices: &[u32]| {
        let some = &indices[..indices.len().min(LISTED_CHUNKS)];
        let (count, all) = (indices.len(), set.chunks);
        let more = if some.len() < count { ", starting with" } else { "" };
        (count > 0).then(|| format!("{count} of {all} chunks {kind}{more} {some:?}"))
    };
    let faults = [
        chunks("missing", &set.missing_chunks),
        chunks("damaged", &set.damaged_chunks),
        set.fault.clone(),
    ];
    let what = match (&set.id, &set.name) {
        (Some(id), Some(name)) => format!("{id} ({name})"),
        (Some(id), None) => id.clone(),
        (None, _) => "a name".to_owned(),
    };
    format!("  {what}: {}", faults.into_iter().flatten().collect::<Vec<_>>().join("; "))
}
