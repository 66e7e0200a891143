//! Builds C programs against the C library, and talks to `tests/c/driver.c`, which makes its calls.

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use crate::harness::Shell;

/// The codes of `bucketworks.h`.
pub(crate) mod code {
    pub(crate) const INVALID_POINT: i32 = 2;
    pub(crate) const INVALID_SCALAR: i32 = 3;
    pub(crate) const CANCELLED: i32 = 4;
    pub(crate) const TIMED_OUT: i32 = 5;
    pub(crate) const UNAVAILABLE: i32 = 6;
    pub(crate) const DENIED: i32 = 7;
    pub(crate) const LIMIT_EXCEEDED: i32 = 8;
    pub(crate) const UNVERIFIED: i32 = 10;
}

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Where Cargo leaves the libraries when it builds these tests.
pub(crate) fn library_directory() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().to_owned()
}

/// The stdout of a command that must succeed.
#[track_caller]
pub(crate) fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn strict_compiler() -> Command {
    let mut compiler = Command::new("cc");
    compiler.args(["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]);
    compiler
}

/// Builds a program of `tests/c` under AddressSanitizer, which also reports leaks, and returns the
/// command that runs it in the shell's directory.
pub(crate) fn sanitized(shell: &Shell, name: &str) -> Command {
    sanitized_with(shell, name, "capi/include", "bucketworks")
}

/// The same with this folder of headers and this library.
pub(crate) fn sanitized_with(shell: &Shell, name: &str, headers: &str, library: &str) -> Command {
    let (mut compiler, libraries) = (strict_compiler(), library_directory());
    compiler.args(["-g", "-pthread", "-fsanitize=address", "-o"]).arg(shell.path(name));
    compiler.arg("-I").arg(repository().join(headers));
    compiler.arg(repository().join(format!("tests/c/{name}.c")));
    stdout_of(compiler.arg("-L").arg(&libraries).arg(format!("-l{library}")));
    let mut program = Command::new(shell.path(name));
    program.current_dir(shell.path("")).env_clear().env("LD_LIBRARY_PATH", libraries);
    program
}

/// The sums of a call, or its code and message.
pub(crate) type Answer = Result<Vec<Vec<u8>>, (i32, String)>;

/// How the driver makes a call. Zero milliseconds mean never.
#[derive(Clone, Copy)]
pub(crate) struct CallOptions {
    pub(crate) threads: usize,
    pub(crate) timeout_ms: u32,
    pub(crate) cancel_after_ms: u32,
}

pub(crate) const ONCE: CallOptions = CallOptions { threads: 1, timeout_ms: 0, cancel_after_ms: 0 };

/// A C program with one provider. When dropped, it must exit with no finding of the sanitizer.
pub(crate) struct CDriver {
    shell: Shell,
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl CDriver {
    /// With these settings, separated by spaces.
    pub(crate) fn open(settings: &str) -> Self {
        Self::start(|program| program.args(settings.split(' ')).arg("verbose=1"))
    }

    /// With the settings that `configure` puts in the arguments or the environment.
    pub(crate) fn start(configure: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let shell = Shell::new();
        let mut program = sanitized(&shell, "driver");
        program.stderr(fs::File::create(shell.path("stderr")).unwrap());
        let program = configure(&mut program).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = program.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut driver = Self { shell, child, answers };
        driver.answer().expect("the provider opens");
        driver
    }

    pub(crate) fn call(&mut self, line: &str, points: &[u8], scalars: &[u8]) -> Answer {
        self.call_with(ONCE, line, points, scalars).remove(0)
    }

    /// Each thread's answer.
    pub(crate) fn call_with(
        &mut self,
        options: CallOptions,
        line: &str,
        points: &[u8],
        scalars: &[u8],
    ) -> Vec<Answer> {
        let CallOptions { threads, timeout_ms, cancel_after_ms } = options;
        self.shell.write("points", points);
        self.shell.write("scalars", scalars);
        let stdin = self.child.stdin.as_mut().unwrap();
        writeln!(stdin, "{threads} {timeout_ms} {cancel_after_ms} {line}").unwrap();
        (0..threads).map(|_| self.answer()).collect()
    }

    fn answer(&mut self) -> Answer {
        let line = self.answers.next().expect("the driver is running").unwrap();
        match line.strip_prefix("error ").and_then(|rest| rest.split_once(' ')) {
            Some((code, message)) => Err((code.parse().unwrap(), message.to_owned())),
            None => Ok(line.split(' ').skip(1).map(|sum| hex::decode(sum).unwrap()).collect()),
        }
    }

    fn stderr(&self) -> String {
        fs::read_to_string(self.shell.path("stderr")).unwrap()
    }

    /// How often stderr has said this.
    pub(crate) fn said(&self, text: &str) -> usize {
        self.stderr().matches(text).count()
    }
}

impl Drop for CDriver {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.child.kill().ok();
            self.child.wait().ok();
            eprintln!("{}", self.stderr());
        } else {
            // Waiting closes its stdin, and then it frees everything.
            assert!(self.child.wait().unwrap().success(), "{}", self.stderr());
        }
    }
}

#[track_caller]
pub(crate) fn assert_fails(answer: Answer, code: i32, words: &str) {
    let (found, message) = answer.expect_err(words);
    assert!(found == code && message.contains(words), "code {found}: {message}");
}
