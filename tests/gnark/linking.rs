//! The command in the projects that users have, on a small program.

use crate::project::{GoProject, LINK};

const MODULE: &str = "github.com/consensys/gnark-crypto";
const STALE: &str = "is stale, so run `eval \"$(bucketworks link gnark)\"` there again";

fn small(name: &str) -> Option<GoProject> {
    GoProject::copy("tests/gnark/small", name)
}

/// Runs the program after `script`, checks that the library did its MSM, and returns the stdout.
#[track_caller]
fn runs_linked(project: &GoProject, script: &str) -> String {
    let printed = project.ok(&format!("{script}; go run ."));
    let evidence = "bucketworks: bn254-g1 MSM of 100 terms in process";
    assert!(printed.stderr.contains(evidence), "{script}\n{}", printed.stderr);
    printed.stdout
}

/// Puts a gnark-crypto in `../fork`.
fn make_fork(project: &GoProject) {
    let source = format!("go mod download {MODULE}; from=$(go list -m -f '{{{{.Dir}}}}' {MODULE})");
    project.ok(&format!("{source}; cp -R \"$from\" ../fork; chmod -R u+w ../fork"));
}

/// Makes the fork print a word when a program starts.
fn mark_fork(word: &str) -> String {
    let source = format!("package ecc; import \"fmt\"; func init() {{ fmt.Print(\"{word}\") }}");
    format!("echo '{source}' >../fork/ecc/mark.go")
}

#[test]
fn any_folder_can_be_linked_again_and_again_with_no_file_changed() {
    let Some(project) = small("it's a \"$HOME\" `id` \\ é") else { return };
    let before = project.files();
    let first = project.ok("bucketworks link gnark").stdout;
    assert!(first.lines().count() == 3 && first.lines().all(|line| line.starts_with("export ")));
    assert_eq!(project.ok(&format!("{LINK}; bucketworks link gnark")).stdout, first);
    let from_outside = "dir=$PWD; cd /; bucketworks link gnark \"$dir/\"";
    assert_eq!(project.ok(from_outside).stdout, first);
    runs_linked(&project, &format!("{LINK}; rm -r .bucketworks; {LINK}"));
    assert!(project.files() == before);

    assert!(!project.ok("go run .").stderr.contains("bucketworks"));
    runs_linked(&project, &format!("ln -s \"$PWD\" ../alias; cd ../alias; {LINK}"));
}

#[test]
fn a_newline_in_the_path_stays_in_the_variable() {
    let Some(project) = small("two\nlines") else { return };
    let work = project.ok(&format!("{LINK}; printf %s \"$GOWORK\"")).stdout;
    assert_eq!(work, project.dir.join(".bucketworks/gnark/go.work").to_str().unwrap());
}

#[test]
fn an_upgrade_stops_builds_until_the_project_is_linked_again() {
    let Some(project) = small("app") else { return };
    let upgrade = format!("go get {MODULE}@v0.16.0; go mod tidy");
    project.refuses(&format!("{LINK}; go build; {upgrade}; go build"), STALE);

    // With no guard, Go takes the new version from its own cache, and never the old copy.
    let folder =
        format!("GOWORK=$PWD/.bucketworks/gnark/go.work go list -f '{{{{.Dir}}}}' {MODULE}/ecc");
    assert!(project.ok(&folder).stdout.ends_with("gnark-crypto@v0.16.0/ecc\n"));
    runs_linked(&project, LINK);
}

#[test]
fn a_replacement_is_what_gets_linked_and_a_change_of_it_is_noticed() {
    let Some(project) = small("app") else { return };
    make_fork(&project);
    project.ok(&mark_fork("first"));
    project.refuses(&format!("{LINK}; go mod edit -replace {MODULE}=../fork; go build"), STALE);
    assert_eq!(runs_linked(&project, LINK), "first");
    project.refuses(&format!("{LINK}; {}; go build", mark_fork("second")), STALE);
    assert_eq!(runs_linked(&project, LINK), "second");

    let nested = format!("cp -R . ../fork/app; cd ../fork/app; go mod edit -replace {MODULE}=../");
    assert_eq!(runs_linked(&project, &format!("{nested}; {LINK}; go build")), "second");

    let published = format!("go mod edit -replace {MODULE}={MODULE}@v0.16.0; go mod tidy");
    project.refuses(&format!("{LINK}; {published}; go build"), STALE);
    assert!(project.ok(LINK).stderr.contains("gnark-crypto@v0.16.0"));
}

#[test]
fn the_modules_and_replacements_of_a_workspace_stay_in_force() {
    let Some(project) = small("app") else { return };
    make_fork(&project);
    project.ok(&mark_fork("fork"));
    project.ok(&format!(
        r#"mkdir '../a sibling'; echo 'module sibling' >'../a sibling/go.mod'
        echo 'package sibling' >'../a sibling/sibling.go'
        echo 'package main; import _ "sibling"' >more.go
        cd ..; go work init app 'a sibling'; go work edit -replace {MODULE}@v0.14.0=./fork"#
    ));
    let before = project.files();
    assert_eq!(runs_linked(&project, LINK), "fork");
    assert!(project.files() == before);

    let named = "mv ../go.work ../other.work; export GOWORK=$PWD/../other.work";
    assert_eq!(runs_linked(&project, &format!("{named}; {LINK}; {LINK}")), "fork");

    project.ok("mv ../other.work ../go.work");
    let used = format!("(cd ..; GOWORK= go work edit -dropreplace {MODULE}@v0.14.0 -use ./fork)");
    project.refuses(&format!("{LINK}; {used}; go build"), STALE);
    assert_eq!(runs_linked(&project, LINK), "fork");
    assert_eq!(
        runs_linked(&project, &format!("rm more.go; export GOWORK=off; {LINK}; {LINK}")),
        ""
    );
}

#[test]
fn an_unknown_multi_exp_is_refused_and_the_earlier_link_is_kept() {
    let Some(project) = small("app") else { return };
    make_fork(&project);
    project.ok(&format!("go mod edit -replace {MODULE}=../fork; {LINK}"));
    for (file, edit) in [
        ("ecc/bw6-761/multiexp.go", "s/G2Jac) MultiExp(points/G2Jac) MultiExp(bases/"),
        ("ecc/ecc.go", "s/type MultiExpConfig struct {/& ScalarsMont bool;/"),
        ("ecc/bn254/g1.go", "s/X, Y fp.Element/Y, X fp.Element/"),
        ("ecc/bls12-381/internal/fptower/e2.go", "s/A0, A1 fp.Element/A1, A0 fp.Element/"),
    ] {
        let script = format!("sed -i.before '{edit}' ../fork/{file}; bucketworks link gnark");
        project.refuses(&script, &format!("is not one that Bucketworks recognises: {file}"));
        project.ok(&format!("mv ../fork/{file}.before ../fork/{file}"));
    }
    assert_eq!(project.ok("ls .bucketworks/gnark/go.work").stdout.lines().count(), 1);
    assert_eq!(project.ok("LC_ALL=C ls -A .bucketworks").stdout, ".gitignore\ngnark\n");
}

#[test]
fn an_unknown_fft_stays_as_it_is() {
    let Some(project) = small("app") else { return };
    make_fork(&project);
    let edit = "s/type fftConfig struct {/& padded bool;/";
    project.ok(&format!("sed -i '{edit}' ../fork/ecc/bls12-377/fr/fft/options.go"));
    let log = project
        .ok(&format!("go mod edit -replace {MODULE}=../fork; bucketworks link gnark"))
        .stderr;
    assert!(
        log.contains("the FFTs stay with gnark-crypto, since ecc/bls12-377/fr/fft/options.go"),
        "{log}"
    );
    runs_linked(&project, LINK);
}

#[test]
fn what_cannot_be_linked_is_refused_with_its_cause() {
    let Some(project) = small("app") else { return };
    for (script, cause) in [
        ("bucketworks link gnark missing", "cannot open missing"),
        ("bucketworks link gnark main.go", "main.go is not a folder"),
        ("bucketworks link gnark ..", "is in no Go module or workspace"),
        ("GOOS=windows bucketworks link gnark", "Go builds for windows/"),
        ("GOFLAGS=-mod=vendor bucketworks link gnark", "GOFLAGS has -mod=vendor"),
        ("b=$(command -v bucketworks); PATH=/none \"$b\" link gnark", "cannot run `go`"),
        ("cp \"$(command -v bucketworks)\" .; ./bucketworks link gnark", "`scripts/install`"),
        (
            "echo 'module app' >go.mod; bucketworks link gnark",
            "cannot find the build's gnark-crypto",
        ),
    ] {
        project.refuses(script, cause);
    }
}

#[test]
fn a_build_with_no_cgo_loads_the_shared_library() {
    let Some(project) = small("app") else { return };
    let before = project.files();
    project.refuses(&format!("{LINK}; CGO_ENABLED=0 go build"), "with CGO_ENABLED=0 too");
    let without_cgo = format!("export CGO_ENABLED=0; {LINK}");
    runs_linked(&project, &without_cgo);
    let unknown = format!("{without_cgo}; BUCKETWORKS_BACKEND=abacus go run .");
    project.refuses(&unknown, "bucketworks: BUCKETWORKS_BACKEND: \"abacus\"");
    project.ok(&format!("{without_cgo}; go vet {MODULE}/internal/bucketworks"));
    assert!(project.files() == before);
}
