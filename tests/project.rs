//! A user's project in a temporary folder, and a shell in it with Bucketworks installed.

use std::{
    collections::BTreeMap,
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use tempfile::TempDir;

/// The layout of `scripts/install`. Its path is the same in each run, so builds' caches stay valid.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(concat!(env!("CARGO_CRATE_NAME"), " prefix"));
    fs::remove_dir_all(&prefix).ok();
    ["bin", "lib"].iter().for_each(|folder| fs::create_dir_all(prefix.join(folder)).unwrap());
    let binary = Path::new(env!("CARGO_BIN_EXE_bucketworks-under-test"));
    fs::hard_link(binary, prefix.join("bin/bucketworks")).unwrap();
    for name in ["libbucketworks.a", "libbucketworks.so"] {
        symlink(binary.with_file_name("deps").join(name), prefix.join("lib").join(name)).unwrap();
    }
    prefix
});

pub(crate) struct Project {
    /// Holds the project's folder, with room for others beside it.
    outer: TempDir,
    pub(crate) dir: PathBuf,
    /// What the shell runs before each script.
    prelude: String,
}

/// What a script printed.
pub(crate) struct Printed {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    /// A copy of this folder of the repository in a folder of this name.
    pub(crate) fn copy(source: &str, name: &str, prelude: &str) -> Self {
        let outer = TempDir::new().unwrap();
        let dir = outer.path().join(name);
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(source);
        assert!(Command::new("cp").arg("-R").args([&source, &dir]).status().unwrap().success());
        Self { outer, dir, prelude: prelude.to_owned() }
    }

    fn shell(&self, script: &str) -> (bool, Printed) {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("{}\n{script}", self.prelude)]).current_dir(&self.dir);
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("BUCKETWORKS_")) {
            command.env_remove(name);
        }
        let path = format!("{}:{}", PREFIX.join("bin").display(), env::var("PATH").unwrap());
        command.env("PATH", path).env_remove("LD_LIBRARY_PATH");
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
