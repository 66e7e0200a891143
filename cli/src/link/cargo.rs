//! `bucketworks link` for a Cargo project.
//!
//! Cargo's own ways to replace a crate do not fit. `[patch]` rewrites the lock file, and neither it
//! nor `paths` can be set by a variable. So a link is a `RUSTC_WRAPPER`, which swaps in a hooked copy
//! at the moment when a crate is compiled (see `rustc`). Cargo resolves the build as it always does.
//!
//! A link's folder holds that wrapper, the hook's source and the static library.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use toml::de::DeTable;

use super::{
    FINGERPRINT, LINKS, Variables,
    crates::{PROVERS, RustProver},
    library::Installation,
    project_folder, shell_word, stdout_of, utf8, write_link,
};

/// Keeps the user's own wrapper, such as sccache, which ours runs in turn.
pub(super) const UNLINKED_WRAPPER: &str = "BUCKETWORKS_UNLINKED_RUSTC_WRAPPER";
const WRAPPER_FILE: &str = "rustc-wrapper";
/// The hooks use `unsafe extern`, and Cargo must ask the wrapper for the compiler's version.
const OLDEST_CARGO: [u64; 2] = [1, 82];

/// The one target whose programs can link the library.
pub(super) fn library_target() -> String {
    let libc = if cfg!(target_env = "musl") { "musl" } else { "gnu" };
    format!("{}-unknown-linux-{libc}", env::consts::ARCH)
}

/// Runs Cargo with no wrapper, and with no cache of the compiler's answers in the target folder.
fn cargo(dir: &Path, arguments: &[&str]) -> Result<String> {
    let variables = [("RUSTC_WRAPPER", ""), ("CARGO_CACHE_RUSTC_INFO", "0")];
    stdout_of(Command::new("cargo").args(arguments).current_dir(dir).envs(variables))
}

fn check_toolchain(dir: &Path) -> Result<()> {
    let about = cargo(dir, &["-vV"])?;
    let field = |name| about.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("unknown");
    let (release, host, target) = (field("release: "), field("host: "), library_target());
    let [major, minor] = OLDEST_CARGO;
    let recent = release.split('.').map(|number| number.parse().unwrap_or(0)).ge(OLDEST_CARGO);
    ensure!(recent, "a link needs Cargo {major}.{minor} or later, and the project has {release}");
    ensure!(host == target, "Cargo builds for {host}, but a link works only for {target}");
    Ok(())
}

/// Refuses now what the wrapper would refuse during a build, and a project with nothing to hook.
fn check_packages(prover: &RustProver, dir: &Path, link: &Path) -> Result<()> {
    let platform = format!("--filter-platform={}", library_target());
    let arguments = ["metadata", "--format-version=1", "--locked", "--all-features", &platform];
    let metadata: Value = match cargo(dir, &arguments) {
        Err(error) if error.to_string().contains("--locked was passed") => {
            tracing::warn!("Cargo.lock is missing or behind, so only the build checks the crates");
            return Ok(());
        }
        printed => serde_json::from_str(&printed?).context("`cargo` did not print JSON")?,
    };
    let mut hooked = 0;
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let [name, version, manifest] = ["name", "version", "manifest_path"]
            .map(|field| package[field].as_str().unwrap_or_default());
        if !prover.packages.contains(&name) {
            continue;
        }
        if prover.predates_hook(version) {
            tracing::warn!("{name} {version} is too old to link, and stays as it is");
            continue;
        }
        let folder = Path::new(manifest).parent().context("Cargo named no manifest")?;
        prover.hooked_copy(folder, link)?;
        tracing::info!("builds will hook a copy of {}", folder.display());
        hooked += 1;
    }
    let (names, [major, minor]) = (prover.packages.join(" or "), prover.oldest);
    ensure!(hooked > 0, "{} uses no {names} of version {major}.{minor} or later", dir.display());
    Ok(())
}

/// Cargo looks on the PATH for a bare name, and takes any other from the folder `base`.
fn program(base: &Path, name: &str) -> PathBuf {
    if name.contains('/') { base.join(name) } else { name.into() }
}

/// The nearest `build.rustc-wrapper` in Cargo's files, which stable Cargo has no command to print.
fn configured_wrapper(dir: &Path) -> Result<Option<PathBuf>> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
    for folder in dir.canonicalize()?.ancestors().map(|dir| dir.join(".cargo")).chain(home) {
        let mut files = ["config", "config.toml"].into_iter().map(|name| folder.join(name));
        let Some(file) = files.find(|file| file.is_file()) else { continue };
        let failed = || format!("cannot read {}", file.display());
        let content = fs::read_to_string(&file).with_context(failed)?;
        let settings = DeTable::parse(&content).with_context(failed)?.into_inner();
        let wrapper = settings.get("build").and_then(|build| build.get_ref().get("rustc-wrapper"));
        if let Some(name) = wrapper.and_then(|value| value.get_ref().as_str()) {
            return Ok(Some(program(folder.parent().unwrap_or(&folder), name)));
        }
    }
    Ok(None)
}

/// The wrapper that Cargo would run with no link. It is empty if there is none.
fn unlinked_wrapper(dir: &Path) -> Result<PathBuf> {
    let named = ["RUSTC_WRAPPER", "CARGO_BUILD_RUSTC_WRAPPER"].map(|name| env::var(name).ok());
    let wrapper = match named.into_iter().flatten().next() {
        Some(name) => program(dir, &name),
        None => configured_wrapper(dir)?.unwrap_or_default(),
    };
    let ours = |prover: &&RustProver| {
        wrapper.ends_with(Path::new(LINKS).join(prover.name).join(WRAPPER_FILE))
    };
    let earlier = || env::var_os(UNLINKED_WRAPPER).unwrap_or_default().into();
    Ok(if PROVERS.iter().any(ours) { earlier() } else { wrapper })
}

fn fill_link(prover: &RustProver, ours: &Installation, draft: &Path) -> Result<()> {
    ours.isolate(draft)?;
    for (name, content) in prover.files() {
        fs::write(draft.join(name), content)?;
    }
    let (wrapper, binary) = (draft.join(WRAPPER_FILE), shell_word(utf8(&ours.binary)?));
    fs::write(&wrapper, format!("#!/bin/sh\nexec {binary} link rustc -- \"$@\"\n"))?;
    fs::set_permissions(wrapper, fs::Permissions::from_mode(0o755))?;
    Ok(fs::write(draft.join(FINGERPRINT), prover.fingerprint(ours)?)?)
}

/// Whether the folder `link` holds what this installation would write there.
pub(super) fn is_fresh(prover: &RustProver, ours: &Installation, link: &Path) -> Result<bool> {
    let expected = prover.fingerprint(ours)?;
    Ok(fs::read_to_string(link.join(FINGERPRINT)).is_ok_and(|found| found == expected))
}

/// Links the project that `dir` is in, and returns the variables that a build needs.
pub(super) fn link(prover: &RustProver, dir: &Path) -> Result<Variables> {
    let (dir, ours) = (&project_folder(dir)?, Installation::find()?);
    let link = dir.join(LINKS).join(prover.name);
    // Cargo's lists of the files that a crate was built from cannot hold these.
    if let Some(bad) = utf8(dir)?.chars().find(|&c| c.is_whitespace() && c != ' ') {
        bail!("Cargo cannot track the files of a link in {dir:?}, since it has {bad:?}");
    }
    check_toolchain(dir)?;
    check_packages(prover, dir, &link)?;
    let wrapper = unlinked_wrapper(dir)?;
    // To write a fresh link again would make Cargo compile the hooked crates again.
    if !is_fresh(prover, &ours, &link)? {
        write_link(dir, prover.name, |draft| fill_link(prover, &ours, draft))?;
    }
    Ok(vec![
        ("RUSTC_WRAPPER", utf8(&link.join(WRAPPER_FILE))?.to_owned()),
        // Cargo then runs the wrapper in every build, even one that compiles nothing.
        ("CARGO_CACHE_RUSTC_INFO", "0".to_owned()),
        (prover.variable, utf8(&link)?.to_owned()),
        (UNLINKED_WRAPPER, utf8(&wrapper)?.to_owned()),
    ])
}
