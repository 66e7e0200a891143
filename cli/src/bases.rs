//! `bucketworks bases`.

use std::{
    io::{IsTerminal, stdout},
    path::PathBuf,
};

use anyhow::{Context, Result};
use bucketworks_client::{BaseSet, Client, Error, Failure, Key, Pruning, Reason, Removal, Upload};
use bucketworks_provers::KeyFile;
use clap::builder::Resettable::Reset;
use serde_json::json;

use crate::{
    Output,
    flags::{PointFlags, Server, locate},
};

mod report;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    server: Server,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Validate and store the points of a file, and print their id. Run it again to resume, or to mend them
    #[command(mut_arg("section", |flag| flag.requires(Reset)))]
    #[command(mut_arg("trusted", |flag| flag.requires(Reset)))]
    #[command(
        after_help = "Examples:\n  bucketworks bases add trusted_setup.txt --format eth-setup --name eth\n  bucketworks bases add circuit.zkey --name v7"
    )]
    Add {
        /// The points. A file that is not called *.zkey needs `--format`
        file: PathBuf,
        #[command(flatten)]
        layout: PointFlags,
        /// A name to use instead of the id. With no `--section`, a Groth16 key is stored whole, and its sets are NAME/SECTION
        #[arg(long)]
        name: Option<String>,
        /// Move the name here if it stands for other points
        #[arg(long, requires = "name")]
        replace: bool,
    },
    /// List the sets: id, group, count and names
    List {
        /// Also show size, when added, when last used, and `(leased)` or `(orphaned)` [default: on a terminal]
        #[arg(long, short)]
        long: bool,
    },
    /// Have the workers make their tables for a set or a key, and wait until those are warm
    Prepare {
        /// Its name or id
        name: String,
    },
    /// Describe a set or a key, and how warm its tables are
    Show {
        /// Its name or id
        name: String,
    },
    /// Read every chunk of a set or a key from the store, and fail if any is missing or damaged
    Verify {
        /// Its name or id [default: the whole store]
        name: Option<String>,
    },
    /// Remove the sets whose names `--replace` has moved away, and list them
    Prune {
        /// Also remove the sets that are stored for good and never had a name, such as those of `prove`
        #[arg(long)]
        unnamed: bool,
        /// Only list them
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove a name or a key, and its sets if they have no other; or an id's set with all its names
    Remove {
        /// A name or an id
        name: String,
    },
}

/// Reports on a set, or on each section of a key.
async fn for_each_set(
    client: &Client,
    name: &str,
    report: impl AsyncFn(&BaseSet) -> Result<Output>,
) -> Result<Output> {
    let key = match client.get_bases(name).await {
        // The cluster calls a key's name invalid here, and a client that verifies calls it unknown.
        Err(
            error @ Error::Failed(Failure {
                reason: Reason::InvalidRequest | Reason::UnknownBases,
                ..
            }),
        ) => client.get_key(name).await.map_err(|of_key| match of_key {
            Error::Unverified { .. } => of_key,
            _ => error,
        })?,
        set => return report(&set?).await,
    };
    let mut sections = Vec::new();
    for (section, set) in key.sections {
        let Output { text, json } = report(&set).await?;
        sections
            .push((section.clone(), Output { text: format!("section   {section}\n{text}"), json }));
    }
    Ok(report::key(name, sections, "\n\n"))
}

fn added_key(key: Key) -> Output {
    let sections = key.sections.into_iter().map(|(section, set)| {
        let text = format!("{}  {}/{section}", set.id, key.name);
        (section, Output { text, json: report::json(&set) })
    });
    report::key(&key.name, sections.collect(), "\n")
}

impl Args {
    pub(crate) async fn run(self) -> Result<Output> {
        let connect = self.server.connect();
        Ok(match self.command {
            Command::Add { file: path, layout, name, replace } => {
                let mut upload = Upload::default();
                (upload.name, upload.replace, upload.check) = (name, replace, layout.check());
                let file = match upload.name {
                    Some(_) => layout.open_whole(&path)?,
                    None => KeyFile::Single(layout.open(&path)?),
                };
                let file = match file {
                    KeyFile::Single(file) => file,
                    KeyFile::Sections(sections) => {
                        let key = connect.await?.add_key(&sections, &upload).await;
                        return key.map(added_key).with_context(|| path.display().to_string());
                    }
                };
                let set = connect
                    .await?
                    .add_bases(file.points(), &upload)
                    .await
                    .map_err(|error| locate(error, &file, &path, 0))?;
                Output { json: report::json(&set), text: set.id }
            }
            Command::List { long } => {
                // Scripts rely on the names being in the fourth column.
                report::list(&connect.await?.list_bases().await?, long || stdout().is_terminal())
            }
            Command::Prepare { name } => {
                let client = &connect.await?;
                let prepare =
                    async |set: &BaseSet| Ok(report::tables(&client.prepare_bases(&set.id).await?));
                for_each_set(client, &name, prepare).await?
            }
            Command::Show { name } => {
                let client = &connect.await?;
                let show =
                    async |set: &BaseSet| Ok(report::show(set, &client.warmth(&set.id).await?));
                for_each_set(client, &name, show).await?
            }
            Command::Verify { name } => {
                report::integrity(&connect.await?.verify_bases(name.as_deref()).await?)?
            }
            Command::Remove { name } => {
                let Removal { points_removed, removed, kept, .. } =
                    connect.await?.remove_bases(&name).await?;
                if kept.len() + removed.len() > 1 && !kept.is_empty() {
                    let count = kept.len();
                    eprintln!("The key is gone. Other names or leases keep {count} of its sets.");
                } else if !points_removed {
                    eprintln!("The name is gone, but its points stay under another name.");
                }
                let json =
                    json!({ "points_removed": points_removed, "removed": removed, "kept": kept });
                Output { text: String::new(), json }
            }
            Command::Prune { unnamed, dry_run } => {
                let mut pruning = Pruning::default();
                (pruning.unnamed, pruning.dry_run) = (unnamed, dry_run);
                report::list(&connect.await?.prune_bases(&pruning).await?, true)
            }
        })
    }
}
