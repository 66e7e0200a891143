//! The hooks that go into gnark-crypto's `MultiExp` and its FFTs.
//!
//! A hook hands Go's memory to the library as it is. So it goes in only if the declarations that
//! fix the meaning of that memory are the known ones.

use anyhow::Result;

use super::{hook::HookStep, library::Installation, utf8};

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

/// What goes after the opening brace of `MultiExp`.
const CALL: &str = " if p.bucketworksMultiExp(points, scalars, config) { return p, nil };";

/// With `purego`, the hook also works in a build with no cgo, and needs one more module.
pub(super) fn hook(library: &Installation, purego: bool) -> Result<Vec<HookStep>> {
    // Early versions have a field here that says whether the scalars are in Montgomery form.
    let configuration = "type MultiExpConfig struct { NbTasks int }";
    let mut steps = vec![HookStep::require("ecc/ecc.go", configuration)];
    for (curve, g2_coordinate) in CURVES {
        steps.extend(group_steps(curve, 1, "fp.Element"));
        steps.extend(group_steps(curve, 2, g2_coordinate));
        let content = include_str!("gnark/curve.go")
            .replace("package bn254", &format!("package {}", curve.replace('-', "")))
            .replace("bn254", curve);
        steps.push(HookStep::Create { file: format!("ecc/{curve}/bucketworks.go"), content });
    }
    let without_cgo = if purego {
        steps.push(HookStep::Append { file: "go.mod".into(), lines: format!("require {PUREGO}") });
        ("purego.go", include_str!("gnark/purego.go"))
    } else {
        ("no_purego.go", include_str!("gnark/no_purego.go"))
    };
    for (name, template) in HOOK_PACKAGE.into_iter().chain([without_cgo]) {
        let content = template
            .replace("@STAMP@", &library.stamp)
            .replace("@SHARED@", utf8(&library.shared())?)
            .replace("@ARCHIVE@", utf8(&library.archive)?);
        steps.push(HookStep::Create { file: format!("internal/bucketworks/{name}"), content });
    }
    Ok(steps)
}

/// It needs [`hook`] too. The scalars of BW6-761 are too long for the library's NTT.
pub(super) fn fft_hook() -> Vec<HookStep> {
    let domain = "type Domain struct { Cardinality uint64 CardinalityInv fr.Element Generator fr.Element \
                  GeneratorInv fr.Element FrMultiplicativeGen fr.Element";
    let mut steps = vec![HookStep::require("go.mod", "golang.org/x/sys")];
    for curve in ["bn254", "bls12-381", "bls12-377"] {
        let file = |name: &str| format!("ecc/{curve}/fr/fft/{name}.go");
        steps.push(HookStep::require(&file("domain"), domain));
        for declaration in ["type fftConfig struct { coset bool nbTasks int }", "func fftOptions("]
        {
            steps.push(HookStep::require(&file("options"), declaration));
        }
        for (name, inverse) in [("FFT", false), ("FFTInverse", true)] {
            let opening = format!(
                "\nfunc (domain *Domain) {name}(a []fr.Element, decimation Decimation, opts ...Option) {{"
            );
            let call =
                format!(" if domain.bucketworksFFT(a, decimation, opts, {inverse}) {{ return }};");
            steps.push(HookStep::surround(&file("fft"), "", &opening, &call));
        }
        let content = include_str!("gnark/fft.go").replace("bn254", curve);
        steps.push(HookStep::Create { file: file("bucketworks"), content });
    }
    steps
}

fn group_steps(curve: &str, group: u8, coordinate: &str) -> Vec<HookStep> {
    let point = format!("type G{group}Affine struct {{ X, Y {coordinate} }}");
    let mut steps = vec![HookStep::require(&format!("ecc/{curve}/g{group}.go"), &point)];
    if coordinate == "fptower.E2" {
        let file = format!("ecc/{curve}/internal/fptower/e2.go");
        steps.push(HookStep::require(&file, "type E2 struct { A0, A1 fp.Element }"));
    }
    let opening = format!(
        "\nfunc (p *G{group}Jac) MultiExp(points []G{group}Affine, scalars []fr.Element, \
         config ecc.MultiExpConfig) (*G{group}Jac, error) {{"
    );
    steps.push(HookStep::surround(&format!("ecc/{curve}/multiexp.go"), "", &opening, CALL));
    steps
}
