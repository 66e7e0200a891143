//! The files of a gnark-crypto, and the hook that goes into its `MultiExp`.
//!
//! The hook hands Go's memory to the library as it is. So it goes in only if the declarations that
//! fix the meaning of that memory are the known ones.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::{library::Installation, utf8};

pub(super) const MODULE: &str = "github.com/consensys/gnark-crypto";

/// Each curve's name, here and in gnark-crypto, and the type of a coordinate in its G2.
const CURVES: [(&str, &str); 4] = [
    ("bn254", "fptower.E2"),
    ("bls12-381", "fptower.E2"),
    ("bls12-377", "fptower.E2"),
    ("bw6-761", "fp.Element"),
];

/// The files of the Go package that calls the library.
const HOOK_PACKAGE: [(&str, &str); 3] = [
    ("bucketworks.h", include_str!("gnark/bucketworks.h")),
    ("hook.go", include_str!("gnark/hook.go")),
    ("cgo.go", include_str!("gnark/cgo.go")),
];

/// What calls the library in a build with no cgo.
const PUREGO: &str = "github.com/ebitengine/purego v0.10.2";

/// What goes after the opening brace of `MultiExp`. It adds no line, so stack traces stay right.
const CALL: &str = " if done, err := p.bucketworksMultiExp(points, scalars, config); \
                    err != nil { return nil, err } else if done { return p, nil };";

/// The content of each file, by its path in the module.
pub(super) struct GnarkCrypto(BTreeMap<PathBuf, Vec<u8>>);

/// Go source with no `//` comments, and one space between words.
fn words(source: &str) -> String {
    let lines = source.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

impl GnarkCrypto {
    pub(super) fn read(root: &Path) -> Result<Self> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(name) = pending.pop() {
            let path = root.join(&name);
            let failed = || format!("cannot read {}", path.display());
            if path.is_dir() {
                for entry in fs::read_dir(&path).with_context(failed)? {
                    let child = entry.with_context(failed)?.file_name();
                    // A checkout may hold `.git`, and other modules such as the user's program.
                    let hidden = child.as_encoded_bytes().starts_with(b".");
                    if !hidden && !path.join(&child).join("go.mod").exists() {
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

    fn source(&self, name: &str) -> Result<&str> {
        let content = self.0.get(Path::new(name)).with_context(|| format!("it has no {name}"))?;
        str::from_utf8(content).with_context(|| format!("{name} is not UTF-8"))
    }

    fn require(&self, name: &str, declaration: &str) -> Result<()> {
        ensure!(words(self.source(name)?).contains(declaration), "{name} lacks `{declaration}`");
        Ok(())
    }

    fn add(&mut self, name: String, content: String) -> Result<()> {
        let before = self.0.insert(PathBuf::from(&name), content.into());
        ensure!(before.is_none(), "it already has {name}");
        Ok(())
    }

    /// With `purego`, the hook also works in a build with no cgo, and needs one more module.
    pub(super) fn add_hook(&mut self, library: &Installation, purego: bool) -> Result<()> {
        // Early versions have a field here that says whether the scalars are in Montgomery form.
        self.require("ecc/ecc.go", "type MultiExpConfig struct { NbTasks int }")?;
        for (curve, g2_coordinate) in CURVES {
            self.hook_group(curve, 1, "fp.Element")?;
            self.hook_group(curve, 2, g2_coordinate)?;
            let methods = include_str!("gnark/curve.go")
                .replace("package bn254", &format!("package {}", curve.replace('-', "")))
                .replace("bn254", curve);
            self.add(format!("ecc/{curve}/bucketworks.go"), methods)?;
        }
        let without_cgo = if purego {
            let manifest = format!("{}\nrequire {PUREGO}\n", self.source("go.mod")?);
            self.0.insert("go.mod".into(), manifest.into());
            ("purego.go", include_str!("gnark/purego.go"))
        } else {
            ("no_purego.go", include_str!("gnark/no_purego.go"))
        };
        for (name, template) in HOOK_PACKAGE.into_iter().chain([without_cgo]) {
            let content = template
                .replace("@STAMP@", &library.stamp)
                .replace("@SHARED@", utf8(&library.shared())?)
                .replace("@ARCHIVE@", utf8(&library.archive)?);
            self.add(format!("internal/bucketworks/{name}"), content)?;
        }
        Ok(())
    }

    fn hook_group(&mut self, curve: &str, group: u8, coordinate: &str) -> Result<()> {
        let point = format!("type G{group}Affine struct {{ X, Y {coordinate} }}");
        self.require(&format!("ecc/{curve}/g{group}.go"), &point)?;
        if coordinate == "fptower.E2" {
            let name = format!("ecc/{curve}/internal/fptower/e2.go");
            self.require(&name, "type E2 struct { A0, A1 fp.Element }")?;
        }
        let name = format!("ecc/{curve}/multiexp.go");
        let opening = format!(
            "\nfunc (p *G{group}Jac) MultiExp(points []G{group}Affine, scalars []fr.Element, \
             config ecc.MultiExpConfig) (*G{group}Jac, error) {{"
        );
        let source = self.source(&name)?;
        let count = source.matches(&opening).count();
        ensure!(count == 1, "{name} has `{}` {count} times, and not once", opening.trim());
        let hooked = source.replace(&opening, &format!("{opening}{CALL}"));
        self.0.insert(name.into(), hooked.into());
        Ok(())
    }
}
