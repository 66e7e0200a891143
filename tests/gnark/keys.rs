//! Keys that real gnark has written, against the points that it says they hold.

use std::fs;

use bucketworks_client::{Check, Group, PointEncoding};
use bucketworks_curves::PointCodec;
use bucketworks_provers::{PointFile, PointFormat, PointOptions};

use crate::project::GoProject;

/// On each of four curves: three Groth16 keys and two SRS by three methods, and two PLONK keys by two.
const LISTS: usize = 4 * (3 * 3 * 5 + 2 * 3 + 2 * 2 * 2);

fn check_keys(project: &GoProject) {
    let printed = project.ok("go run .").stdout;
    assert_eq!(printed.lines().count(), LISTS);
    for line in printed.lines() {
        let [name, format, section, group, expected] = line.split(',').collect::<Vec<_>>()[..]
        else {
            panic!("{line}")
        };
        let (path, group) = (project.dir.join(name), group.parse::<Group>().unwrap());
        let mut options = PointOptions::default();
        options.section = (!section.is_empty()).then(|| section.to_owned());
        // All other files say their curve.
        let is_bare = name.contains("lagrange") && !name.ends_with("Dump");
        options.group = is_bare.then_some(group);

        let file = PointFile::open(&path, format.parse().unwrap(), &options).expect(name);
        let points = file.points();
        assert_eq!(points.group(), group, "{name} {section}");
        let codec = |encoding| PointCodec::new(group, encoding).unwrap();
        let stored = points.read(0..points.count()).unwrap();
        let raw = codec(points.encoding()).decode(&stored, 0, Check::Subgroup).unwrap();
        assert_eq!(
            hex::encode(codec(PointEncoding::Gnark).encode(&raw)),
            expected,
            "{name} {section}"
        );

        let others = [PointFormat::GnarkSrs, PointFormat::GnarkGroth16, PointFormat::GnarkPlonk];
        for other in others.into_iter().filter(|other| other.to_string() != format) {
            let refusal = PointFile::open(&path, other, &options).err().expect(name).to_string();
            let advice = format!("; try format `{format}`");
            assert!(is_bare || refusal.ends_with(&advice), "{name} as {other}: {refusal}");
        }
    }
}

#[test]
fn the_keys_of_the_newest_gnark_are_read() {
    let Some(project) = GoProject::copy("tests/gnark/writer", "writer") else { return };
    check_keys(&project);
}

#[test]
fn the_keys_of_the_oldest_gnark_are_read() {
    let Some(project) = GoProject::copy("tests/gnark/writer", "writer") else { return };
    for extension in ["mod", "sum"] {
        let oldest =
            format!("{}/../bench/gnark-prover/oldest.{extension}", env!("CARGO_MANIFEST_DIR"));
        fs::copy(oldest, project.dir.join(format!("go.{extension}"))).unwrap();
    }
    check_keys(&project);
}
