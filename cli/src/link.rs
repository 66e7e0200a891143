//! `bucketworks link`: builds an unchanged prover on the C library.
//!
//! A prover has one function that all its MSMs pass through, in one of its dependencies. A linked
//! build compiles a copy of that dependency in `DIR/.bucketworks`, with a call added at the top of
//! the function. The command prints the variables that make a build do so, and writes nowhere else.
//!
//! `hook` makes the copy from a description, which is in `gnark_crypto` or `crates`. `gnark` gives
//! the copy to Go, and `cargo` and `rustc` give it to Cargo.

use std::{
    convert::Infallible,
    ffi::OsString,
    fs,
    os::unix::process::CommandExt,
    path::{Component, Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::Output;

mod cargo;
mod crates;
mod gnark;
mod gnark_crypto;
mod go;
mod hook;
mod library;
mod rustc;

/// The folder in a project that holds its links, one folder for each prover.
const LINKS: &str = ".bucketworks";
/// The file in a link that holds a hash of all that the link was made from.
const FINGERPRINT: &str = "fingerprint";

/// The names and values of the variables that a linked build needs.
type Variables = Vec<(&'static str, String)>;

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
    /// Make Cargo builds send the MSMs of halo2curves and halo2curves-axiom to Bucketworks
    #[command(after_help = "Example:\n  eval \"$(bucketworks link halo2)\" && cargo build")]
    Halo2(CargoProject),
    /// Make Cargo builds send ark-ec's MSMs to Bucketworks
    #[command(after_help = "Example:\n  eval \"$(bucketworks link arkworks)\" && cargo build")]
    Arkworks(CargoProject),
    /// Run one of Go's tools unless the link is stale. Go calls this, as GOFLAGS tells it to
    #[command(hide = true)]
    Guard {
        #[arg(last = true, required = true)]
        tool: Vec<OsString>,
    },
    /// Run Rust's compiler, on a hooked copy if the crate is linked. Cargo calls this
    #[command(hide = true)]
    Rustc {
        #[arg(last = true, required = true)]
        compiler: Vec<OsString>,
    },
}

#[derive(clap::Args)]
struct CargoProject {
    /// A folder of the Cargo package or workspace. Only DIR/.bucketworks is written
    #[arg(default_value = ".")]
    dir: PathBuf,
}

impl Args {
    pub(crate) fn run(self) -> Result<Output> {
        let variables = match self.action {
            LinkAction::Gnark { dir } => gnark::link(&project_folder(&dir)?)?,
            LinkAction::Halo2(project) => cargo::link(&crates::HALO2, &project.dir)?,
            LinkAction::Arkworks(project) => cargo::link(&crates::ARKWORKS, &project.dir)?,
            LinkAction::Guard { tool } => match gnark::guard(&tool)? {},
            LinkAction::Rustc { compiler } => match rustc::wrap(compiler)? {},
        };
        let lines: Vec<_> = variables.iter().map(|(name, value)| export(name, value)).collect();
        Ok(Output { text: lines.join("\n"), json: variables.into_iter().collect() })
    }
}

fn export(name: &str, value: &str) -> String {
    format!("export {name}={}", shell_word(value))
}

/// A word for a POSIX shell, in which nothing between single quotes is special.
fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// What a build says when it stops at the link of `prover` in the project `dir`.
fn stale(dir: &Path, prover: &str) -> String {
    let again = format!("run `eval \"$(bucketworks link {prover})\"` there again");
    format!("the link in {} is stale, so {again}", dir.display())
}

/// Runs a tool that must succeed.
fn stdout_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output =
        output.with_context(|| format!("cannot run `{program}`, which must be on the PATH"))?;
    let arguments: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    let (arguments, stderr) = (arguments.join(" "), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`{program} {arguments}` failed: {}", stderr.trim());
    Ok(String::from_utf8(output.stdout)?)
}

/// Replaces this process with a tool.
fn become_command(command: &mut Command) -> Result<Infallible> {
    Err(command.exec()).with_context(|| format!("cannot run {}", command.get_program().display()))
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
    ensure!(!links.is_symlink(), "{} is a symbolic link; remove it", links.display());
    fs::create_dir_all(&links).with_context(failed)?;
    let scratch = tempfile::tempdir_in(&links).with_context(failed)?;
    // A rename replaces a symbolic link, where a write would follow it out of the folder.
    let ignore = scratch.path().join("ignore");
    fs::write(&ignore, "*\n")
        .and_then(|()| fs::rename(ignore, links.join(".gitignore")))
        .with_context(failed)?;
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
    fn a_link_is_not_written_through_a_symbolic_link() {
        let dir = tempfile::tempdir().unwrap();
        let (other, links) = (dir.path().join("other"), dir.path().join(LINKS));
        fs::write(&other, "kept").unwrap();
        fs::create_dir(&links).unwrap();
        std::os::unix::fs::symlink(&other, links.join(".gitignore")).unwrap();
        write_link(dir.path(), "gnark", |_| Ok(())).unwrap();
        let read = |path| fs::read_to_string(path).unwrap();
        assert_eq!([read(other), read(links.join(".gitignore"))], ["kept", "*\n"]);

        let (project, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(&elsewhere, project.path().join(LINKS)).unwrap();
        let error = write_link(project.path(), "gnark", |_| Ok(())).unwrap_err();
        assert!(error.to_string().contains("is a symbolic link"), "{error}");
        assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0);
    }

    #[test]
    fn a_shell_reads_back_any_exported_value() {
        for value in ["", "a b", "it's \"so\"", "$HOME `id` $(id) \\ !", "two\nlines\n", "''"] {
            let script = format!("{}\nprintf %s \"$NAME\"", export("NAME", value));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), value);
        }
    }
}
