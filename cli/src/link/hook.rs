//! The files of a prover's dependency, and the description of a hook that goes into a copy of them.
//!
//! Every kind of link changes its dependency through this module, whatever the language.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

/// A hook is a list of these, each about one file of the dependency. No step removes text, and
/// text that goes inside a file has no newline, so the lines in a stack trace stay right.
pub(super) enum HookStep {
    /// The file must have this declaration, apart from its `//` comments and its spacing.
    Require { file: String, declaration: String },
    /// The file must have `anchor` once, and gets text on either side of it.
    Surround { file: String, before: String, anchor: String, after: String },
    /// The file gets more lines at its end.
    Append { file: String, lines: String },
    /// The file is new.
    Create { file: String, content: String },
}

impl HookStep {
    pub(super) fn require(file: &str, declaration: &str) -> Self {
        Self::Require { file: file.into(), declaration: declaration.into() }
    }

    pub(super) fn surround(file: &str, before: &str, anchor: &str, after: &str) -> Self {
        let [file, before, anchor, after] = [file, before, anchor, after].map(String::from);
        Self::Surround { file, before, anchor, after }
    }
}

/// The content of each file, by its path in the dependency.
#[derive(Clone)]
pub(super) struct SourceTree(BTreeMap<PathBuf, Vec<u8>>);

/// Source with no `//` comments, and one space between words.
fn words(source: &str) -> String {
    let lines = source.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

impl SourceTree {
    /// A checkout may hold `.git`, builds, and other packages such as the user's program. So this
    /// leaves out hidden names, and inner folders that have a file named in `foreign`.
    pub(super) fn read(root: &Path, foreign: &[&str]) -> Result<Self> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(name) = pending.pop() {
            let path = root.join(&name);
            let failed = || format!("cannot read {}", path.display());
            if path.is_dir() {
                for entry in fs::read_dir(&path).with_context(failed)? {
                    let child = entry.with_context(failed)?.file_name();
                    let hidden = child.as_encoded_bytes().starts_with(b".");
                    let has = |file: &&str| path.join(&child).join(file).exists();
                    if !hidden && !foreign.iter().any(has) {
                        pending.push(name.join(child));
                    }
                }
            } else if path.is_file() {
                files.insert(name, fs::read(&path).with_context(failed)?);
            }
        }
        Ok(Self(files))
    }

    pub(super) fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for (name, content) in &self.0 {
            hasher.update(name.as_os_str().as_encoded_bytes()).update(&[0]);
            hasher.update(&content.len().to_le_bytes()).update(content);
        }
        hasher.finalize().to_string()
    }

    pub(super) fn write(&self, root: &Path) -> Result<()> {
        for (name, content) in &self.0 {
            let path = root.join(name);
            fs::create_dir_all(path.parent().unwrap_or(root))
                .and_then(|()| fs::write(&path, content))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// Fails at the first step that does not fit, and names its file.
    pub(super) fn add_hook(&mut self, hook: Vec<HookStep>) -> Result<()> {
        for step in hook {
            let (file, content) = match step {
                HookStep::Require { file, declaration } => {
                    let found = words(self.source(&file)?).contains(&declaration);
                    ensure!(found, "{file} lacks `{declaration}`");
                    continue;
                }
                HookStep::Surround { file, before, anchor, after } => {
                    let source = self.source(&file)?;
                    let count = source.matches(&anchor).count();
                    let shown = words(&anchor);
                    ensure!(count == 1, "{file} has `{shown}` {count} times, and not once");
                    let content = source.replace(&anchor, &format!("{before}{anchor}{after}"));
                    (file, content)
                }
                HookStep::Append { file, lines } => {
                    let content = format!("{}\n{lines}\n", self.source(&file)?);
                    (file, content)
                }
                HookStep::Create { file, content } => {
                    ensure!(!self.0.contains_key(Path::new(&file)), "it already has {file}");
                    (file, content)
                }
            };
            self.0.insert(file.into(), content.into());
        }
        Ok(())
    }

    fn source(&self, name: &str) -> Result<&str> {
        let content = self.0.get(Path::new(name)).with_context(|| format!("it has no {name}"))?;
        str::from_utf8(content).with_context(|| format!("{name} is not UTF-8"))
    }
}
