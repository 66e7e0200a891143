//! The `RUSTC_WRAPPER` of a linked build, which compiles a hooked copy in place of a crate.
//!
//! The copy is made from the very folder that Cargo asked to compile, and lasts for that one run of
//! the compiler. So it follows upgrades, patches and edits, and is never an old version.
//!
//! Cargo does not count a wrapper among a crate's inputs, so two things tell it what to rebuild:
//! - The compiler's version gets one more line, which keeps linked builds apart from stock ones.
//! - The crate's list of inputs (its "dep-info" file) names the original files, the hook, and the
//!   variable that turns this prover's link on.

use std::{
    convert::Infallible,
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::{self, Command, ExitStatus},
};

use anyhow::{Context, Result, ensure};

use super::{
    become_command,
    cargo::{UNLINKED_WRAPPER, is_fresh, library_target},
    crates::{CRATE_ROOT, PROVERS, RustProver},
    join,
    library::Installation,
    stale, stdout_of, utf8,
};

/// The compiler and its arguments.
struct CompilerCall(Vec<OsString>);

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

impl CompilerCall {
    /// The call, through the user's own wrapper if there is one.
    fn command(&self) -> Command {
        let wrapper = variable(UNLINKED_WRAPPER).map(OsString::from);
        let words: Vec<_> = wrapper.iter().chain(&self.0).collect();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command
    }

    fn run(&self) -> Result<ExitStatus> {
        let mut command = self.command();
        command.status().with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|word| word.to_str())
    }

    /// The value of a flag that Cargo writes as two words.
    fn value(&self, flag: &str) -> Option<&str> {
        self.words().skip_while(|&word| word != flag).nth(1)
    }

    fn dep_info(&self) -> Option<PathBuf> {
        let suffix = self.words().find_map(|word| word.strip_prefix("extra-filename="));
        let name = format!("{}{}.d", self.value("--crate-name")?, suffix.unwrap_or_default());
        Some(Path::new(self.value("--out-dir")?).join(name))
    }

    /// The prover whose library crate this call compiles, if a hook can go into that.
    fn prover(&self) -> Option<&'static RustProver> {
        let (name, version) = (variable("CARGO_PKG_NAME")?, variable("CARGO_PKG_VERSION")?);
        let prover = PROVERS.into_iter().find(|prover| prover.packages.contains(&&*name))?;
        // A package also has a build script, and may have tests and examples.
        let is_library = self.value("--crate-name")? == name.replace('-', "_")
            || self.words().any(|word| Path::new(word).ends_with(CRATE_ROOT));
        let foreign = self.value("--target").filter(|&target| target != library_target());
        let obstacle = match foreign {
            _ if !is_library => return None,
            Some(target) => format!("there is no library for {target}"),
            None if prover.predates_hook(&version) => "it is too old to link".to_owned(),
            None => return Some(prover),
        };
        if variable(prover.variable).is_some() {
            eprintln!("bucketworks: {name} {version} stays as it is, since {obstacle}");
        }
        None
    }

    /// Points the call at `copy` in place of `package`, and adds the library in `link`.
    fn redirect(&mut self, package: &Path, copy: &Path, link: &str) -> Result<()> {
        let root = package.join(CRATE_ROOT).canonicalize()?;
        let is_root = |word: &OsStr| Path::new(word).canonicalize().is_ok_and(|path| path == root);
        let source = self.0.iter_mut().find(|word| is_root(word));
        *source.with_context(|| format!("the crate's root is not {}", root.display()))? =
            copy.join(CRATE_ROOT).into();
        // ark-ec forbids unsafe code. Cargo turns such lints off, but not for a local fork.
        if !self.words().any(|word| word.starts_with("--cap-lints")) {
            self.0.push("--cap-lints=allow".into());
        }
        let names = format!("--remap-path-prefix={}={}", utf8(copy)?, utf8(package)?);
        let flags = [names, format!("-Lnative={link}"), "-lstatic=bucketworks".to_owned()];
        self.0.extend(flags.map(OsString::from));
        Ok(())
    }

    /// Compiles the prover's crate, with the hook if its link is on.
    fn compile(mut self, prover: &RustProver) -> Result<ExitStatus> {
        let package = variable("CARGO_MANIFEST_DIR").context("Cargo named no folder")?;
        let (package, link) = (Path::new(&package), variable(prover.variable));
        let mut copy = None;
        if let Some(link) = &link {
            let folder = tempfile::tempdir_in(link);
            let folder = copy.insert(folder.with_context(|| format!("cannot write in {link}"))?);
            prover.hooked_copy(package, Path::new(link))?.write(folder.path())?;
            self.redirect(package, folder.path(), link)?;
        }
        let status = self.run()?;
        let Some(file) = self.dep_info().filter(|file| file.exists()) else { return Ok(status) };

        let mut inputs = fs::read_to_string(&file)?;
        if let Some(copy) = &copy {
            let escaped = |path| utf8(path).map(|path| path.replace(' ', r"\ "));
            inputs = inputs.replace(&escaped(copy.path())?, &escaped(package)?);
        }
        let value = link.map(|link| format!("={}", link.replace('\\', r"\\"))).unwrap_or_default();
        fs::write(file, format!("{inputs}\n# env-dep:{}{value}\n", prover.variable))?;
        Ok(status)
    }
}

fn check_links() -> Result<()> {
    let (ours, mut any) = (Installation::find()?, false);
    for prover in PROVERS {
        let Some(link) = variable(prover.variable).map(PathBuf::from) else { continue };
        let project = join(&link, Path::new("../.."));
        ensure!(is_fresh(prover, &ours, &link)?, stale(&project, prover.name));
        any = true;
    }
    ensure!(any, "RUSTC_WRAPPER is a link's, but the link's other variables are not set");
    Ok(())
}

/// Stands for `compiler`, which is a program with its arguments, and exits as that does.
pub(super) fn wrap(compiler: Vec<OsString>) -> Result<Infallible> {
    let call = CompilerCall(compiler);
    // Every build starts with this question.
    if call.words().last() == Some("-vV") {
        check_links()?;
        println!("{}bucketworks: linked", stdout_of(&mut call.command())?);
        process::exit(0);
    }
    match call.prover() {
        Some(prover) => process::exit(call.compile(prover)?.code().unwrap_or(1)),
        None => become_command(&mut call.command()),
    }
}
