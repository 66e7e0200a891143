//! `bucketworks link gnark`, and the guard that stops a build once its link is stale.
//!
//! A link is a `go.work` that replaces gnark-crypto with a hooked copy. That replacement hides the
//! user's own, so Go would not notice if theirs moved to a newer fork. GOFLAGS therefore has Go start
//! its tools through the guard, which checks that linking again would copy the same files.

use std::{
    convert::Infallible,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    FINGERPRINT, LINKS, Variables, become_command,
    gnark_crypto::{self, MODULE},
    go::{Go, GoModule, GoWorkspace, text},
    hook::SourceTree,
    library::Installation,
    stale, utf8, write_link,
};

const PROVER: &str = "gnark";
/// Keeps the user's own GOWORK while ours takes its place.
const UNLINKED_GOWORK: &str = "BUCKETWORKS_UNLINKED_GOWORK";
/// Our part of GOFLAGS is these two, around the path of this binary.
const GUARD_FLAG: [&str; 2] = ["'-toolexec=\"", "\" link guard --'"];

/// The project that this process's GOWORK is a link of, if it is one.
fn linked_project() -> Option<PathBuf> {
    let work = env::var("GOWORK").ok()?;
    Some(work.strip_suffix(&format!("{LINKS}/{PROVER}/go.work"))?.into())
}

fn without_guard(flags: &str) -> String {
    let around = flags.split_once(GUARD_FLAG[0]).zip(flags.rsplit_once(GUARD_FLAG[1]));
    around.map_or(flags.to_owned(), |((before, _), (_, after))| [before.trim_end(), after].concat())
}

/// The `go` command as it was before any link was evaluated.
fn unlinked_go(dir: &Path) -> Go {
    let variable = |name| env::var(name).unwrap_or_default();
    Go {
        dir: dir.components().collect(),
        work: variable(if linked_project().is_some() { UNLINKED_GOWORK } else { "GOWORK" }),
        flags: without_guard(&variable("GOFLAGS")),
    }
}

/// Everything that a link is made from.
struct LinkInputs {
    workspace: GoWorkspace,
    module: GoModule,
    source: SourceTree,
    fingerprint: String,
}

impl LinkInputs {
    /// Resolves gnark-crypto in a `go.work` that it writes into the folder `scratch`.
    fn gather(
        go: &Go,
        workspace: GoWorkspace,
        ours: &Installation,
        scratch: &Path,
    ) -> Result<Self> {
        let (work, content) = (scratch.join("go.work"), workspace.render()?);
        fs::write(&work, &content)?;
        let module = go.resolve(&work, MODULE).context("cannot find the build's gnark-crypto")?;
        let source = SourceTree::read(&module.dir, &["go.mod"])?;
        let digest = source.digest();
        let all = [&content, &module.version, &digest, &ours.stamp].map(String::as_str);
        let fingerprint = blake3::hash(all.join("\0").as_bytes()).to_string();
        Ok(Self { workspace, module, source, fingerprint })
    }
}

/// Gives a workspace of ours the checksums of another, which Go would otherwise fetch again.
fn copy_checksums(work: &Path, to: &Path) -> Result<()> {
    if let Ok(checksums) = fs::read(work.with_added_extension("sum")) {
        fs::write(to.join("go.work.sum"), checksums)?;
    }
    Ok(())
}

/// Refuses the settings of Go under which a linked build cannot work. Returns its GOFLAGS, and
/// whether cgo is on.
fn check_settings(go: &Go) -> Result<(String, bool)> {
    let variables = go.json(&["env", "-json"])?;
    let variable = |name: &str| text(&variables[name]);
    let [target, host] =
        [["GOOS", "GOARCH"], ["GOHOSTOS", "GOHOSTARCH"]].map(|names| names.map(variable).join("/"));
    ensure!(target == host, "Go builds for {target}, but the library is built for {host}");
    let flags = without_guard(variable("GOFLAGS"));
    for flag in flags.split_whitespace() {
        let flag = flag.trim_matches(['\'', '"']).trim_start_matches('-');
        let clashes = ["mod=mod", "mod=vendor", "modfile=", "toolexec="];
        if clashes.iter().any(|clash| flag.starts_with(clash)) {
            bail!("GOFLAGS has -{flag}, which a link cannot be used with; take it out");
        }
    }
    Ok((flags, variable("CGO_ENABLED") == "1"))
}

/// Links the project that `dir` is in, and returns the variables that a build needs.
pub(super) fn link(dir: &Path) -> Result<Variables> {
    utf8(dir)?;
    let (go, ours) = (unlinked_go(dir), Installation::find()?);
    for path in [&ours.binary, &ours.archive] {
        // These are the characters that cgo allows in a linker's argument.
        let allowed =
            |c: char| !c.is_ascii() || c.is_alphanumeric() || "+-.,/=_:$@%! ~^".contains(c);
        let path = utf8(path)?;
        if let Some(bad) = path.chars().find(|&c| !allowed(c)) {
            bail!("Go cannot use {path}, since it has {bad:?}; install Bucketworks elsewhere");
        }
    }
    let (flags, cgo) = check_settings(&go)?;
    if !cgo {
        let shared = ours.shared();
        let name = shared.display();
        ensure!(shared.is_file(), "cgo is off, so the program would need {name}, which is missing");
        tracing::info!("cgo is off, so the program will load {name} when it runs");
    }
    let workspace = GoWorkspace::read(&go)?;
    if workspace.file.with_file_name("vendor/modules.txt").exists() {
        tracing::warn!("a linked build takes its modules from Go's cache, and not from vendor/");
    }

    let link = write_link(dir, PROVER, |draft| {
        copy_checksums(&workspace.file, draft)?;
        let LinkInputs { mut workspace, module, mut source, fingerprint } =
            LinkInputs::gather(&go, workspace, &ours, draft)?;
        let from = module.dir.display();
        let inside = module.version.is_empty() && dir.starts_with(&module.dir);
        ensure!(!inside, "{from} is gnark-crypto itself; link a program that uses it");
        source.add_hook(gnark_crypto::hook(&ours, !cgo)?).with_context(|| {
            format!(
                "the MultiExp of the gnark-crypto in {from} is not one that Bucketworks recognises"
            )
        })?;
        let mut with_ffts = source.clone();
        match with_ffts.add_hook(gnark_crypto::fft_hook()) {
            Ok(()) => source = with_ffts,
            Err(cause) => tracing::warn!("the FFTs stay with gnark-crypto, since {cause}"),
        }
        source.write(&draft.join("gnark-crypto"))?;
        workspace.redirect(MODULE, &module, "./gnark-crypto");
        fs::write(draft.join("go.work"), workspace.render()?)?;
        fs::write(draft.join(FINGERPRINT), fingerprint)?;
        tracing::info!("linked a copy of {from}");
        Ok(())
    })?;

    let flags = format!("{flags} {}", GUARD_FLAG.join(utf8(&ours.binary)?));
    Ok(vec![
        ("GOWORK", utf8(&link.join("go.work"))?.to_owned()),
        ("GOFLAGS", flags.trim_start().to_owned()),
        (UNLINKED_GOWORK, go.work),
    ])
}

fn check_fresh(dir: &Path) -> Result<()> {
    let (go, link, scratch) =
        (unlinked_go(dir), dir.join(LINKS).join(PROVER), tempfile::tempdir()?);
    copy_checksums(&link.join("go.work"), scratch.path())?;
    let (workspace, ours) = (GoWorkspace::read(&go)?, Installation::find()?);
    let now = LinkInputs::gather(&go, workspace, &ours, scratch.path())?;
    ensure!(
        fs::read_to_string(link.join(FINGERPRINT))? == now.fingerprint,
        "gnark-crypto, the workspace or Bucketworks has changed"
    );
    Ok(())
}

/// Becomes `tool`, which is one of Go's with its arguments.
pub(super) fn guard(tool: &[OsString]) -> Result<Infallible> {
    let (program, arguments) = tool.split_first().context("no tool was named")?;
    // Every build asks the compiler for its version once, even if all else is in the cache.
    if Path::new(program).ends_with("compile")
        && arguments == ["-V=full"]
        && let Some(dir) = linked_project()
    {
        check_fresh(&dir).with_context(|| stale(&dir, PROVER))?;
    }
    become_command(Command::new(program).args(arguments))
}
