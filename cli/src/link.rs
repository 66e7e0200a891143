//! `bucketworks link`: builds an unchanged prover on the C library.
//!
//! A prover has one function that all its MSMs pass through, in one of its dependencies. Linking
//! copies that dependency into `DIR/.bucketworks`, adds a call at the top of the function, and
//! prints the variables that point a build at the copy. It writes nowhere else.

use std::{
    ffi::OsString,
    fs,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::Output;

mod gnark;
mod gnark_crypto;
mod go;
mod library;

/// The folder in a project that holds its links, one folder for each prover.
const LINKS: &str = ".bucketworks";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  eval \"$(bucketworks link gnark)\" && go build")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: LinkAction,
}

#[derive(clap::Subcommand)]
enum LinkAction {
    /// Make Go builds send gnark-crypto's MSMs to Bucketworks
    #[command(after_help = "Example:\n  eval \"$(bucketworks link gnark)\" && go build")]
    Gnark {
        /// A folder of the Go module or workspace. Only DIR/.bucketworks is written
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Run one of Go's tools unless the link is stale. Go calls this, as GOFLAGS tells it to
    #[command(hide = true)]
    Guard {
        #[arg(last = true, required = true)]
        tool: Vec<OsString>,
    },
}

impl Args {
    pub(crate) fn run(self) -> Result<Output> {
        let variables = match self.action {
            LinkAction::Gnark { dir } => gnark::link(&project_folder(&dir)?)?,
            LinkAction::Guard { tool } => match gnark::guard(&tool)? {},
        };
        let lines: Vec<_> = variables.iter().map(|(name, value)| export(name, value)).collect();
        Ok(Output { text: lines.join("\n"), json: variables.into_iter().collect() })
    }
}

/// A line for a POSIX shell, in which nothing between single quotes is special.
fn export(name: &str, value: &str) -> String {
    format!("export {name}='{}'", value.replace('\'', r"'\''"))
}

/// The absolute path of `dir` as the shell spells it, with the symbolic links of `$PWD` kept. Go
/// compares folders by their names, so it would not know the project by another.
fn project_folder(dir: &Path) -> Result<PathBuf> {
    let real = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
    ensure!(real.is_dir(), "{} is not a folder", dir.display());
    let spelt = join(Path::new(&std::env::var_os("PWD").unwrap_or_default()), dir);
    let same = spelt.is_absolute() && spelt.canonicalize().is_ok_and(|path| path == real);
    Ok(if same { spelt } else { real })
}

/// Joins paths, and resolves `..` by name alone.
fn join(base: &Path, path: &Path) -> PathBuf {
    let mut joined = PathBuf::new();
    for component in base.join(path).components() {
        match component {
            Component::ParentDir => _ = joined.pop(),
            _ => joined.push(component),
        }
    }
    joined
}

fn utf8(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}

/// Has `fill` write a link into a new folder, which becomes `dir/.bucketworks/prover` only if it
/// succeeds. So a refusal leaves an earlier link as it was.
fn write_link(dir: &Path, prover: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let links = dir.join(LINKS);
    let (link, failed) = (links.join(prover), || format!("cannot write in {}", links.display()));
    fs::create_dir_all(&links).with_context(failed)?;
    fs::write(links.join(".gitignore"), "*\n").with_context(failed)?;
    let scratch = tempfile::tempdir_in(&links).with_context(failed)?;
    let draft = scratch.path().join("new");
    fs::create_dir(&draft).with_context(failed)?;
    fill(&draft)?;
    if link.symlink_metadata().is_ok() {
        fs::rename(&link, scratch.path().join("old")).with_context(failed)?;
    }
    fs::rename(draft, &link).with_context(failed)?;
    Ok(link)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_any_exported_value() {
        for value in ["", "a b", "it's \"so\"", "$HOME `id` $(id) \\ !", "two\nlines\n", "''"] {
            let script = format!("{}\nprintf %s \"$NAME\"", export("NAME", value));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), value);
        }
    }
}
