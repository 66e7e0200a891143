//! A Go project in a temporary folder, and a shell in it with Bucketworks installed.

use std::{
    collections::BTreeMap,
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use tempfile::TempDir;

use crate::harness;

/// Links the project, and ends the script if that fails.
pub(crate) const LINK: &str = r#"exports=$(bucketworks link gnark); eval "$exports""#;

/// The layout of `scripts/install`. Its path is the same in each run, so Go's cache stays valid.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("gnark prefix");
    fs::remove_dir_all(&prefix).ok();
    ["bin", "lib"].iter().for_each(|folder| fs::create_dir_all(prefix.join(folder)).unwrap());
    let binary = Path::new(env!("CARGO_BIN_EXE_bucketworks-under-test"));
    fs::hard_link(binary, prefix.join("bin/bucketworks")).unwrap();
    for name in ["libbucketworks.a", "libbucketworks.so"] {
        symlink(binary.with_file_name("deps").join(name), prefix.join("lib").join(name)).unwrap();
    }
    prefix
});

pub(crate) struct GoProject {
    /// Holds the project's folder, with room for others beside it.
    outer: TempDir,
    pub(crate) dir: PathBuf,
}

/// What a script printed.
pub(crate) struct Printed {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl GoProject {
    /// A copy of this module of the repository in a folder of this name. Without Go, the test skips.
    pub(crate) fn copy(module: &str, name: &str) -> Option<Self> {
        if Command::new("go").arg("version").output().is_err() {
            harness::skip("it needs Go");
            return None;
        }
        let outer = TempDir::new().unwrap();
        let dir = outer.path().join(name);
        fs::create_dir(&dir).unwrap();
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(module);
        let entries = fs::read_dir(source).unwrap().map(Result::unwrap);
        for file in entries.filter(|entry| entry.path().is_file()) {
            fs::copy(file.path(), dir.join(file.file_name())).unwrap();
        }
        Some(Self { outer, dir })
    }

    fn shell(&self, script: &str) -> (bool, Printed) {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.dir);
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("BUCKETWORKS_")) {
            command.env_remove(name);
        }
        let path = format!("{}:{}", PREFIX.join("bin").display(), env::var("PATH").unwrap());
        command.env("PATH", path).env_remove("LD_LIBRARY_PATH").env_remove("GOWORK");
        // With -trimpath, projects in different folders share what Go has compiled.
        command.env("GOFLAGS", "-trimpath -buildvcs=false").env("CGO_ENABLED", "1");
        command.env("BUCKETWORKS_VERBOSE", "1").env("BUCKETWORKS_THREADS", "2");
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.success(), Printed { stdout, stderr })
    }

    #[track_caller]
    pub(crate) fn ok(&self, script: &str) -> Printed {
        let (succeeded, printed) = self.shell(script);
        assert!(succeeded, "{script}\n{}{}", printed.stdout, printed.stderr);
        printed
    }

    #[track_caller]
    pub(crate) fn refuses(&self, script: &str, cause: &str) {
        let (succeeded, Printed { stdout, stderr }) = self.shell(script);
        let refused = !succeeded && stdout.is_empty() && stderr.contains(cause);
        assert!(refused, "{script}: expected {cause:?} in\n{stdout}{stderr}");
    }

    /// Every file in the project and beside it, but for those of its link.
    pub(crate) fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut pending) = (BTreeMap::new(), vec![self.outer.path().to_owned()]);
        while let Some(path) = pending.pop() {
            if path.is_file() {
                files.insert(path.clone(), fs::read(path).unwrap());
            } else if path != self.dir.join(".bucketworks") {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            }
        }
        files
    }
}
