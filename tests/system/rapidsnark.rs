//! `librapidsnark`, through `tests/c/rapidsnark.c` under AddressSanitizer, and through go-rapidsnark.

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use crate::{
    c_driver::{library_directory, repository, sanitized_with, stdout_of},
    groth16::verifies,
    harness::{Dev, Shell, say_skipped},
    synthetic::Ceremony,
};

fn program(shell: &Shell) -> Command {
    sanitized_with(shell, "rapidsnark", "rapidsnark/include", "rapidsnark")
}

/// The C program, which passes the shell's key and witness to `groth16_prover` whenever it is asked.
struct Caller<'a> {
    shell: &'a Shell,
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl<'a> Caller<'a> {
    /// With these variables, separated by spaces.
    fn start(shell: &'a Shell, variables: &str) -> Self {
        let mut program = program(shell);
        program.envs(variables.split(' ').filter_map(|variable| variable.split_once('=')));
        program.env("BUCKETWORKS_VERBOSE", "1").env("BUCKETWORKS_RETRIES", "0");
        program.stderr(fs::File::create(shell.path("stderr")).unwrap());
        let mut child = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { shell, answers: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    /// A proof that verifies, or the code and the message.
    fn prove(&mut self) -> Result<(), String> {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
        match self.answers.next().expect("the program is running").unwrap() {
            answer if answer != "ok" => return Err(answer),
            _ => assert!(verifies(self.shell, "c_public.json", "c_proof.json")),
        }
        Ok(())
    }

    /// How often stderr has said each of these.
    fn said<const N: usize>(&self, texts: [&str; N]) -> [usize; N] {
        let stderr = fs::read_to_string(self.shell.path("stderr")).unwrap();
        texts.map(|text| stderr.matches(text).count())
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        // Waiting closes its stdin, and then the sanitizer looks for leaks.
        let succeeded = self.child.wait().unwrap().success();
        let stderr = fs::read_to_string(self.shell.path("stderr")).unwrap();
        assert!(succeeded || std::thread::panicking(), "{stderr}");
    }
}

/// Writes `c_proof.json` and `c_public.json`.
pub(crate) fn prove_in_c(shell: &Shell, variables: &str) -> Result<(), String> {
    Caller::start(shell, variables).prove()
}

#[test]
fn buffers_and_errors_follow_rapidsnarks_conventions() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    ceremony.write_groth16(&shell);
    shell.write("wrong.wtns", ceremony.wtns(&ceremony.powers(7)));
    shell.write("longer.wtns", ceremony.wtns(&ceremony.powers(8)));
    stdout_of(program(&shell).arg("conventions"));
}

#[test]
fn go_rapidsnark_needs_only_to_be_linked_again() {
    if Command::new("go").arg("version").output().is_err() {
        return say_skipped("it needs Go");
    }
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    ceremony.write_groth16(&shell);
    shell.write("wrong.wtns", ceremony.wtns(&ceremony.powers(7)));
    let go = |arguments: &str| {
        let mut go = Command::new("go");
        go.current_dir(repository().join("bench/rapidsnark")).args(arguments.split(' '));
        go
    };
    stdout_of(&mut go("mod download"));
    // It is compiled against the header of the real rapidsnark, and asks for two libraries that ours does not need.
    let module = stdout_of(&mut go("list -m -f {{.Dir}} github.com/iden3/go-rapidsnark/prover"));
    ["libgmp.a", "libstdc++.a"].iter().for_each(|library| shell.write(library, "!<arch>\n"));
    let mut build = go("build -tags dynamic -o");
    build
        .arg(shell.path("prover"))
        .env("CGO_CFLAGS", format!("'-I{}/rapidsnark_vendor'", module.trim()));
    let folders =
        [shell.path(""), library_directory()].map(|path| format!("'-L{}'", path.display()));
    stdout_of(build.env("CGO_LDFLAGS", folders.join(" ")));

    let prove = |witness: &str| {
        let mut prover = Command::new(shell.path("prover"));
        prover.current_dir(shell.path("")).env_clear().env("LD_LIBRARY_PATH", library_directory());
        prover.env("BUCKETWORKS_VERBOSE", "1").args([
            "circuit.zkey",
            witness,
            "proof.json",
            "public.json",
        ]);
        let output = prover.output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let (succeeded, said) = prove("witness.wtns");
    assert!(succeeded && said.contains("7 variables in process"), "{said}");
    assert!(verifies(&shell, "public.json", "proof.json"));
    let (succeeded, said) = prove("wrong.wtns");
    assert!(!succeeded && said.contains("Code: 1") && said.contains("satisfy"), "{said}");
}

#[test]
fn a_key_is_kept_until_one_with_other_content_comes() {
    let Dev { shell, server } = &Dev::start("");
    let variables =
        format!("BUCKETWORKS_SERVER={} BUCKETWORKS_MIN_CLUSTER_TERMS=7", server.address);
    let mut caller = Caller::start(shell, &variables);
    Ceremony::bn254().write_groth16(shell);
    caller.prove().unwrap();
    let sets = shell.json("bases list");
    let leased = sets.as_array().unwrap().iter().map(|set| set["leased"] == true);
    assert_eq!(leased.collect::<Vec<_>>(), [true; 5]);
    // A prover that is kept does not notice this until its job fails, and then sends the set again.
    shell.ok(&format!("bases remove {}", sets[0]["id"].as_str().unwrap()));
    caller.prove().unwrap();
    server.wait_for_log("job refused");

    // A key of the same length, and then one on another curve.
    for ceremony in [Ceremony { tau: 99u8.into(), ..Ceremony::bn254() }, Ceremony::bls12_381()] {
        ceremony.write_groth16(shell);
        caller.prove().unwrap();
    }
    assert_eq!(caller.said(["7 variables on the cluster", "in process"]), [4, 0]);
}

#[test]
fn the_settings_say_what_stays_in_process_and_what_a_failure_of_the_cluster_does() {
    let Dev { shell, server } = &mut Dev::start("");
    Ceremony::bn254().write_groth16(shell);
    let small = format!("BUCKETWORKS_SERVER={}", server.address);
    let large = format!("{small} BUCKETWORKS_MIN_CLUSTER_TERMS=1");
    let lines = ["variables on the cluster", "because the cluster failed", "variables in process"];
    let once = |variables: &str| {
        let mut caller = Caller::start(shell, variables);
        caller.prove().map(|()| caller.said(lines))
    };
    assert_eq!(once(&small), Ok([0, 0, 1]));

    let mut caller = Caller::start(shell, &large);
    caller.prove().unwrap();
    server.kill();
    caller.prove().and_then(|()| caller.prove()).unwrap();
    assert_eq!(caller.said(lines), [1, 1, 2]);
    drop(caller);

    assert_eq!(once(&large), Ok([0, 1, 1]));
    let refusal = once(&format!("{large} BUCKETWORKS_FALLBACK=0")).unwrap_err();
    assert!(refusal.starts_with("1 cannot reach a coordinator"), "{refusal}");
    let refusal = once("BUCKETWORKS_THREADS=none").unwrap_err();
    assert!(refusal.starts_with("1 BUCKETWORKS_THREADS: "), "{refusal}");
}
