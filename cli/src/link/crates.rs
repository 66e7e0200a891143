//! The crates that a Cargo build can have hooked, and where each hook goes.
//!
//! A new Rust prover needs a `RustProver` here, a hook in `rust/`, and a name in `LinkAction`.

use std::path::Path;

use anyhow::{Context, Result};
use bucketworks_curves::Group;

use super::{
    hook::{HookStep, SourceTree},
    library::Installation,
    utf8,
};

/// The root of a hooked crate, which declares the hook as its module `bucketworks`.
pub(super) const CRATE_ROOT: &str = "src/lib.rs";
const HOOK_FILE: &str = "hook.rs";

pub(super) struct RustProver {
    /// The word after `bucketworks link`.
    pub(super) name: &'static str,
    /// The variable that holds the folder of this prover's link while that is on.
    pub(super) variable: &'static str,
    pub(super) packages: &'static [&'static str],
    /// The first major and minor version to hook. A build often has older ones too, which stay stock.
    pub(super) oldest: [u64; 2],
    /// The function that all MSMs pass through.
    function: &'static str,
    /// The source of the module `bucketworks`.
    hook: &'static str,
    /// Makes the function call that module.
    calls: fn() -> Vec<HookStep>,
}

pub(super) const PROVERS: [&RustProver; 2] = [&HALO2, &ARKWORKS];

pub(super) const HALO2: RustProver = RustProver {
    name: "halo2",
    variable: "BUCKETWORKS_LINK_HALO2",
    packages: &["halo2curves", "halo2curves-axiom"],
    oldest: [0, 7],
    function: "msm_best",
    hook: include_str!("rust/halo2.rs"),
    calls: || {
        let opening =
            "fn msm_best<C: CurveAffine>(coeffs: &[C::Scalar], bases: &[C]) -> C::Curve {";
        let call = " if let Some(sum) = crate::bucketworks::msm(bases, coeffs) { return sum; }";
        vec![HookStep::surround("src/msm.rs", "", opening, call)]
    },
};

pub(super) const ARKWORKS: RustProver = RustProver {
    name: "arkworks",
    variable: "BUCKETWORKS_LINK_ARKWORKS",
    packages: &["ark-ec"],
    oldest: [0, 5],
    function: "msm_bigint",
    hook: include_str!("rust/arkworks.rs"),
    // The function is a default method of a trait, so it cannot see a point's coordinates. It calls
    // a new method, which declines for every kind of group but short Weierstrass curves.
    calls: || {
        let bigints = "bigints: &[<Self::ScalarField as PrimeField>::BigInt]";
        let method = |body| {
            format!(
                " #[doc(hidden)] fn bucketworks_msm(bases: &[Self::MulBase], {bigints}) \
                 -> Option<Self> {{ {body} }} "
            )
        };
        let opening = format!(
            "fn msm_bigint(\n        bases: &[Self::MulBase],\n        {bigints},\n    ) -> Self {{"
        );
        let call = " if let Some(sum) = Self::bucketworks_msm(bases, bigints) { return sum; }";
        vec![
            HookStep::surround(
                "src/scalar_mul/variable_base/mod.rs",
                &method("None"),
                &opening,
                call,
            ),
            HookStep::surround(
                "src/models/short_weierstrass/group.rs",
                "",
                "VariableBaseMSM for Projective<P> {",
                &method("crate::bucketworks::msm(bases, bigints)"),
            ),
        ]
    },
};

impl RustProver {
    pub(super) fn predates_hook(&self, version: &str) -> bool {
        version.split('.').take(2).map(|number| number.parse().unwrap_or(0)).lt(self.oldest)
    }

    /// The name and content of each source file in a link.
    pub(super) fn files(&self) -> [(&'static str, String); 2] {
        let groups: Vec<_> = Group::ALL.iter().map(|group| format!("c\"{group}\"")).collect();
        let library = include_str!("rust/library.rs").replace("/* @GROUPS@ */", &groups.join(", "));
        [(HOOK_FILE, self.hook.to_owned()), ("library.rs", library)]
    }

    /// A link holds nothing of the project, so it is stale only once Bucketworks has changed.
    pub(super) fn fingerprint(&self, ours: &Installation) -> Result<String> {
        let [(_, hook), (_, library)] = self.files();
        let all = [utf8(&ours.binary)?, &ours.stamp, &hook, &library];
        Ok(blake3::hash(all.join("\0").as_bytes()).to_string())
    }

    /// The package in the folder `package`, with calls of the hook that is in the folder `link`.
    pub(super) fn hooked_copy(&self, package: &Path, link: &Path) -> Result<SourceTree> {
        let mut source = SourceTree::read(package, &["Cargo.toml", "CACHEDIR.TAG"])?;
        // `Debug` writes any string as a literal of Rust.
        let lines = format!("#[path = {:?}] mod bucketworks;", utf8(&link.join(HOOK_FILE))?);
        let mut steps = (self.calls)();
        steps.push(HookStep::Append { file: CRATE_ROOT.into(), lines });
        source.add_hook(steps).with_context(|| {
            let (function, package) = (self.function, package.display());
            format!("the {function} in {package} is not one that Bucketworks recognises")
        })?;
        Ok(source)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_compared_as_numbers() {
        let versions = ["0.6.1", "0.7.0-rc.1", "0.7.0", "0.10.0", "1.0.0"];
        let old = versions.map(|version| super::HALO2.predates_hook(version));
        assert_eq!(old, [true, false, false, false, false]);
    }
}
