//! `bucketworks bases`.

use std::path::PathBuf;

use anyhow::Result;
use bucketworks_client::{BaseSet, Upload};
use serde_json::{Value, json};

use crate::{
    Output,
    flags::{Layout, Server, locate},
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
        layout: Layout,
        /// A name to use instead of the id
        #[arg(long)]
        name: Option<String>,
        /// Move the name here if it stands for other points
        #[arg(long, requires = "name")]
        replace: bool,
    },
    /// List the sets: id, group, count and names
    List,
    /// Describe a set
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
    json!({ "id": set.id, "group": set.group.name(), "count": set.count, "subgroup_checked": set.subgroup_checked, "names": set.names })
}

impl Args {
    pub(crate) async fn run(self) -> Result<Output> {
        let connect = self.server.connect();
        Ok(match self.command {
            Command::Add { file: path, layout, name, replace } => {
                let file = layout.open(&path)?;
                let mut upload = Upload::default();
                (upload.name, upload.replace, upload.trusted) = (name, replace, layout.trusted);
                let set = connect
                    .await?
                    .add_bases(file.points(), &upload)
                    .await
                    .map_err(|error| locate(error, &file, &path))?;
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
                        set.names.join(" ")
                    )
                };
                Output {
                    text: sets.iter().map(row).collect::<Vec<_>>().join("\n"),
                    json: sets.iter().map(json).collect(),
                }
            }
            Command::Show { name } => {
                let set = connect.await?.get_bases(&name).await?;
                let BaseSet { id, group, count, .. } = &set;
                let (names, subgroup) =
                    (set.names.join(" "), if set.subgroup_checked { "checked" } else { "trusted" });
                let text = format!(
                    "id        {id}\nnames     {names}\ngroup     {group}\npoints    {count}\nsubgroup  {subgroup}"
                );
                Output { text, json: json(&set) }
            }
            Command::Remove { name } => {
                let removed = connect.await?.remove_bases(&name).await?;
                if !removed {
                    eprintln!("The name is gone, but its points stay under another name.");
                }
                Output { text: String::new(), json: json!({ "points_removed": removed }) }
            }
        })
    }
}
