//! A Go project in a temporary folder.

use std::{ops::Deref, process::Command};

use crate::{any_project::Project, harness};

/// Links the project, and ends the script if that fails.
pub(crate) const LINK: &str = r#"exports=$(bucketworks link gnark); eval "$exports""#;

/// With -trimpath, projects in different folders share what Go has compiled.
const PRELUDE: &str = "unset GOWORK; export GOFLAGS='-trimpath -buildvcs=false' CGO_ENABLED=1";

pub(crate) struct GoProject(Project);

impl GoProject {
    /// A copy of this module of the repository in a folder of this name. Without Go, the test skips.
    pub(crate) fn copy(module: &str, name: &str) -> Option<Self> {
        if Command::new("go").arg("version").output().is_err() {
            harness::skip("it needs Go");
            return None;
        }
        Some(Self(Project::copy(module, name, PRELUDE)))
    }
}

impl Deref for GoProject {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}
