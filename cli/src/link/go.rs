//! Asking the `go` command about a project, and describing that project in a `go.work` of ours.
//!
//! A `go.work` can replace a module without a change to any `go.mod`. Commands that resolve
//! modules run only in such a workspace, since Go may add checksums to the one that it is in.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{join, stdout_of, utf8};

/// The `go` command in one folder, with these values of its variables.
#[derive(Clone)]
pub(super) struct Go {
    pub(super) dir: PathBuf,
    pub(super) work: String,
    pub(super) flags: String,
}

/// The version of a module that a build selects.
pub(super) struct GoModule {
    /// This is empty for a module of the workspace itself.
    pub(super) version: String,
    /// Where its files are, after any `replace`.
    pub(super) dir: PathBuf,
}

/// A string in Go's JSON, which leaves out those that are empty.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Go {
    fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut go = Command::new("go");
        go.args(arguments).current_dir(&self.dir).env("PWD", &self.dir);
        stdout_of(go.envs([("GOWORK", &self.work), ("GOFLAGS", &self.flags)]))
    }

    pub(super) fn json(&self, arguments: &[&str]) -> Result<Value> {
        serde_json::from_str(&self.run(arguments)?).context("`go` did not print JSON")
    }

    /// Finds the module in the workspace of the file `work`, and downloads it if it has to.
    pub(super) fn resolve(&self, work: &Path, module: &str) -> Result<GoModule> {
        let go = Self { work: utf8(work)?.to_owned(), ..self.clone() };
        let list = || go.json(&["list", "-m", "-json", module]);
        let mut found = list()?;
        if found["Dir"].is_null() {
            go.run(&["mod", "download", module])?;
            found = list()?;
        }
        let dir = found["Dir"].as_str().with_context(|| format!("Go has no files of {module}"))?;
        Ok(GoModule { version: text(&found["Version"]).to_owned(), dir: dir.into() })
    }
}

/// What the user's `go.work` says, or its equal for a single module, with every path absolute.
pub(super) struct GoWorkspace {
    /// The user's `go.work` or `go.mod`.
    pub(super) file: PathBuf,
    /// Its `go`, `toolchain` and `godebug` statements, which Go reads from a `go.work` alone.
    settings: String,
    pub(super) modules: Vec<PathBuf>,
    /// The two sides of each `replace`. Those of a `go.mod` are not here: Go still reads them.
    replacements: Vec<(String, String)>,
}

/// A path as a string of Go, whose escapes include those that JSON's writer uses.
fn quoted(path: &Path) -> Result<String> {
    Ok(Value::from(utf8(path)?).to_string())
}

/// Picks the statements of `GoWorkspace::settings` from a file that Go has formatted.
fn settings(formatted: &str) -> String {
    let mut wanted = false;
    let lines = formatted.lines().filter(|line| {
        if line.starts_with(|first: char| first.is_ascii_alphabetic()) {
            wanted = matches!(line.split(' ').next(), Some("go" | "toolchain" | "godebug"));
        }
        wanted && !line.is_empty() && !line.starts_with("//")
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

impl GoWorkspace {
    pub(super) fn read(go: &Go) -> Result<Self> {
        let variables = go.json(&["env", "-json", "GOWORK", "GOMOD"])?;
        let (kind, file) = match text(&variables["GOWORK"]) {
            "" | "off" => ("mod", text(&variables["GOMOD"])),
            file => ("work", file),
        };
        let in_project = !matches!(file, "" | "/dev/null");
        ensure!(in_project, "{} is in no Go module or workspace", go.dir.display());
        let root = join(Path::new(file), Path::new(".."));
        let mut workspace = Self {
            file: file.into(),
            settings: settings(&go.run(&[kind, "edit", "-print", file])?),
            modules: vec![root.clone()],
            replacements: Vec::new(),
        };
        if kind == "mod" {
            return Ok(workspace);
        }

        let parsed = go.json(&["work", "edit", "-json", file])?;
        let list = |name: &str| parsed[name].as_array().into_iter().flatten();
        let absolute = |path: &Value| join(&root, Path::new(text(path)));
        let versioned = |side: &Value| format!("{} {}", side["Path"], text(&side["Version"]));
        workspace.modules = list("Use").map(|module| absolute(&module["DiskPath"])).collect();
        for replacement in list("Replace") {
            let new = match &replacement["New"] {
                folder if folder["Version"].is_null() => quoted(&absolute(&folder["Path"]))?,
                module => versioned(module),
            };
            workspace.replacements.push((versioned(&replacement["Old"]), new));
        }
        Ok(workspace)
    }

    /// Makes builds take `module` from `copy`, which is relative to the new `go.work`. Only the
    /// version that was copied is replaced, so the copy never stands in for another.
    pub(super) fn redirect(&mut self, name: &str, module: &GoModule, copy: &str) {
        if module.version.is_empty() {
            self.modules.retain(|dir| *dir != module.dir);
            self.modules.push(copy.into());
        } else {
            let replaced = format!("\"{name}\" {}", module.version);
            self.replacements.retain(|(old, _)| *old != replaced);
            self.replacements.push((replaced, copy.to_owned()));
        }
    }

    /// The content of a `go.work`.
    pub(super) fn render(&self) -> Result<String> {
        let mut content = self.settings.clone();
        for module in &self.modules {
            writeln!(content, "use {}", quoted(module)?)?;
        }
        for (old, new) in &self.replacements {
            writeln!(content, "replace {old} => {new}")?;
        }
        Ok(content)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn settings_are_kept_with_their_blocks_and_nothing_else_is() {
        let file = "// go on\nmodule m\n\ngo 1.22 // why\n\nrequire (\n\tgo.dev/x v1.0.0\n)\n\n\
                    godebug (\n\tpanicnil=1\n)\n\nreplace a => ./b\n\ntoolchain go1.23.0\n";
        let kept = "go 1.22 // why\ngodebug (\n\tpanicnil=1\n)\ntoolchain go1.23.0\n";
        assert_eq!(super::settings(file), kept);
    }
}
