//! The command in the projects that users have, on a small program.

use std::sync::MutexGuard;

use crate::{cargo_project, project::Project};

const EVIDENCE: &str = "bucketworks: pallas MSM of 30 terms in process";
const UNKNOWN: &str = "is not one that Bucketworks recognises: src/msm.rs";

fn small(name: &str) -> (Project, MutexGuard<'static, ()>) {
    cargo_project("tests/cargo/small", name)
}

/// Runs the program after `script`, checks that the library did its MSM, and returns the stdout.
#[track_caller]
fn runs_linked(project: &Project, script: &str) -> String {
    let printed = project.ok(&format!("{script}; cargo build; \"$built/small\""));
    assert!(printed.stderr.contains(EVIDENCE), "{script}\n{}", printed.stderr);
    printed.stdout
}

#[test]
fn any_folder_can_be_linked_again_and_again_with_no_file_changed() {
    let (project, _turn) = small("it's a \"$HOME\" `id` \\ é=");
    let before = project.files();
    let first = project.ok("bucketworks link halo2").stdout;
    assert!(first.lines().count() == 4 && first.lines().all(|line| line.starts_with("export ")));
    assert_eq!(project.ok("link halo2; bucketworks link halo2").stdout, first);
    assert_eq!(project.ok("dir=$PWD; cd /; bucketworks link halo2 \"$dir/\"").stdout, first);
    runs_linked(&project, "link halo2");
    let again = project.ok("link halo2; cargo build").stderr;
    assert!(!again.contains("Compiling"), "{again}");
    assert!(project.files() == before);
}

#[test]
fn a_build_follows_the_link_as_it_goes_on_and_off() {
    let (project, _turn) = small("app");
    for _ in 0..2 {
        let stock = project.ok("cargo run").stderr;
        assert!(!stock.contains(EVIDENCE), "{stock}");
        runs_linked(&project, "link halo2");
    }
    // With no lock file, a project can be linked for a prover that it does not use.
    let other = project.ok("mv Cargo.lock kept; link arkworks; mv kept Cargo.lock; cargo run");
    assert!(!other.stderr.contains(EVIDENCE), "{}", other.stderr);
    runs_linked(&project, "mv Cargo.lock kept; link halo2; link arkworks; mv kept Cargo.lock");
}

#[test]
fn an_edit_or_an_upgrade_is_built_with_no_new_link() {
    let (project, _turn) = small("app");
    let edit = "link halo2; cargo build; sed -i s/first/second/ fork/src/lib.rs";
    assert_eq!(runs_linked(&project, edit), "second");
    let upgrade = "link halo2; cp -R fork newer; sed -i s/second/third/ newer/src/lib.rs
        sed -i s/0.10.0/0.10.1/ newer/Cargo.toml; sed -i 's/\"fork\"/\"newer\"/' Cargo.toml";
    assert_eq!(runs_linked(&project, upgrade), "third");
}

#[test]
fn an_unknown_function_is_refused_by_the_command_and_by_a_build() {
    let (project, _turn) = small("app");
    project.refuses("link halo2; sed -i s/coeffs/weights/ fork/src/msm.rs; cargo build", UNKNOWN);
    project.refuses("bucketworks link halo2", UNKNOWN);
}

#[test]
fn a_new_library_stops_even_a_finished_build_until_the_project_is_linked_again() {
    let (project, _turn) = small("app");
    let own = r#"export PATH="$PWD/../own:$PATH""#;
    project.ok(r#"mkdir ../own; installed=$(command -v bucketworks)
        cp "$installed" "${installed%/*}/../lib/libbucketworks.a" ../own"#);
    let install = "touch -d 2001-01-01 ../own/libbucketworks.a";
    let script = format!("{own}; link halo2; cargo build; {install}; cargo build");
    project.refuses(&script, "is stale, so run `eval \"$(bucketworks link halo2)\"` there again");
    let log = project.ok(&format!("{own}; link halo2; cargo run")).stderr;
    assert!(log.contains("Compiling halo2curves") && log.contains(EVIDENCE), "{log}");
}

#[test]
fn the_users_own_wrapper_still_runs() {
    let (project, _turn) = small("app");
    project.ok(r#"printf '#!/bin/sh\necho "$*" >>"$0.log"\nexec "$@"\n' >own; chmod +x own"#);
    let configure = r#"mkdir .cargo; echo 'build.rustc-wrapper = "./own"' >.cargo/config.toml"#;
    for choose in
        ["export RUSTC_WRAPPER=./own", "export CARGO_BUILD_RUSTC_WRAPPER=./own", configure]
    {
        let script = "rm -f own.log; touch fork/src/lib.rs; link halo2; link halo2";
        runs_linked(&project, &format!("{choose}; {script}"));
        assert_eq!(project.ok("grep -c static=bucketworks own.log").stdout, "1\n", "{choose}");
    }
}

#[test]
fn a_program_with_link_time_optimisation_holds_the_library_too() {
    let (project, _turn) = small("app");
    let log = project.ok("link halo2; CARGO_PROFILE_DEV_LTO=fat cargo run").stderr;
    assert!(log.contains(EVIDENCE), "{log}");
}

#[test]
fn a_missing_lock_file_is_not_made() {
    let (project, _turn) = small("app");
    assert_eq!(
        runs_linked(&project, "rm Cargo.lock; link halo2; [ ! -e Cargo.lock ] || exit 1"),
        "first"
    );
}

#[test]
fn what_cannot_be_linked_is_refused_with_its_cause() {
    let (project, _turn) = small("app");
    let old = "sed -i s/0.10/0.6/ Cargo.toml fork/Cargo.toml; cargo generate-lockfile; link halo2";
    for (script, cause) in [
        ("link arkworks", "uses no ark-ec of version 0.5 or later"),
        ("link halo2 absent", "cannot open absent"),
        ("link halo2 ..", "could not find `Cargo.toml`"),
        ("mkdir 'a\nb'; link halo2 a?b", "since it has '\\n'"),
        ("link halo2; unset BUCKETWORKS_LINK_HALO2; cargo build", "other variables are not set"),
        (old, "halo2curves 0.6.0 is too old to link"),
    ] {
        project.refuses(script, cause);
    }
}
