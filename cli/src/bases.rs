//! `bucketworks bases`.

use std::path::PathBuf;

use anyhow::Result;
use bucketworks_client::{BaseSet, Upload, Warmth};
use bytesize::ByteSize;
use serde_json::{Value, json};

use crate::{
    Output,
    flags::{PointFlags, Server, locate},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    server: Server,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Validate and store the points of a file, and print their id. Run it again to resume
    #[command(mut_arg("format", |format| format.required(true)))]
    #[command(
        after_help = "Example:\n  bucketworks bases add trusted_setup.txt --format eth-setup --name eth"
    )]
    Add {
        /// The points
        file: PathBuf,
        #[command(flatten)]
        layout: PointFlags,
        /// A name to use instead of the id
        #[arg(long)]
        name: Option<String>,
        /// Move the name here if it stands for other points
        #[arg(long, requires = "name")]
        replace: bool,
    },
    /// List the sets: id, group, count, and names or `(leased)`
    List,
    /// Have the workers make their tables for a set, and wait until those are warm
    Prepare {
        /// Its name or id
        name: String,
    },
    /// Describe a set, and how warm its tables are
    Show {
        /// Its name or id
        name: String,
    },
    /// Remove a name, and its set if that has no other; or an id's set with all its names
    Remove {
        /// A name or an id
        name: String,
    },
}

fn json(set: &BaseSet) -> Value {
    json!({ "id": set.id, "group": set.group.name(), "count": set.count, "subgroup_checked": set.subgroup_checked, "names": set.names, "leased": set.leased })
}

fn tables(workers: &[Warmth]) -> Output {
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

impl Args {
    pub(crate) async fn run(self) -> Result<Output> {
        let connect = self.server.connect();
        Ok(match self.command {
            Command::Add { file: path, layout, name, replace } => {
                let file = layout.open(&path)?;
                let mut upload = Upload::default();
                (upload.name, upload.replace, upload.check) = (name, replace, layout.check());
                let set = connect
                    .await?
                    .add_bases(file.points(), &upload)
                    .await
                    .map_err(|error| locate(error, &file, &path, 0))?;
                Output { json: json(&set), text: set.id }
            }
            Command::List => {
                let sets = connect.await?.list_bases().await?;
                let row = |set: &BaseSet| {
                    format!(
                        "{}  {:12}  {:>9}  {}",
                        set.id,
                        set.group,
                        set.count,
                        if set.leased { "(leased)".to_owned() } else { set.names.join(" ") }
                    )
                };
                Output {
                    text: sets.iter().map(row).collect::<Vec<_>>().join("\n"),
                    json: sets.iter().map(json).collect(),
                }
            }
            Command::Prepare { name } => tables(&connect.await?.prepare_bases(&name).await?),
            Command::Show { name } => {
                let client = connect.await?;
                let set = client.get_bases(&name).await?;
                let tables = tables(&client.warmth(&set.id).await?);
                let BaseSet { id, group, count, .. } = &set;
                let (names, subgroup) =
                    (set.names.join(" "), if set.subgroup_checked { "checked" } else { "trusted" });
                let kept = if set.leased { "while it is used (leased)" } else { "for good" };
                let text = format!(
                    "id        {id}\nnames     {names}\ngroup     {group}\npoints    {count}\nsubgroup  {subgroup}\nkept      {kept}\n{}",
                    tables.text
                );
                let mut json = json(&set);
                json["tables"] = tables.json;
                Output { text, json }
            }
            Command::Remove { name } => {
                let removed = connect.await?.remove_bases(&name).await?.points_removed;
                if !removed {
                    eprintln!("The name is gone, but its points stay under another name.");
                }
                Output { text: String::new(), json: json!({ "points_removed": removed }) }
            }
        })
    }
}
