//! Surveying a store, to verify or copy it. Unlike a listing, a survey includes damaged names, and
//! sets whose manifest is damaged or lost.

use std::collections::BTreeMap;

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, Reason};

use super::{Catalog, names::Name, set_key, unknown};
use crate::manifest::Manifest;

/// The sets and names that were found. The names have been read, but no manifest or chunk has.
#[derive(Default)]
pub(crate) struct Survey {
    /// In the order of their ids.
    pub(crate) sets: Vec<SurveyedSet>,
    pub(crate) names: Vec<Name>,
    /// Why each damaged name cannot be read.
    pub(crate) damaged_names: Vec<Failure>,
}

/// A set that has a manifest, or that a name refers to.
pub(crate) struct SurveyedSet {
    pub(crate) id: BasesId,
    /// One of its names. Empty if it has none.
    pub(crate) name: String,
}

impl Survey {
    fn with_sets(self, listed: impl Iterator<Item = BasesId>) -> Self {
        let unnamed = listed.map(|id| (String::new(), id));
        let all = unnamed.chain(self.names.iter().rev().flat_map(Name::sets));
        let by_id: BTreeMap<_, _> =
            all.map(|(name, id)| (id.to_string(), SurveyedSet { id, name })).collect();
        Self { sets: by_id.into_values().collect(), ..self }
    }
}

impl Catalog {
    pub(crate) async fn survey(&self) -> Result<Survey, Failure> {
        let mut survey = Survey::default();
        for name in self.read_names().await? {
            match name {
                Ok(name) => survey.names.push(name),
                Err(damage) => survey.damaged_names.push(damage),
            }
        }
        Ok(survey.with_sets(self.set_ids().await?.into_iter().map(|(id, _)| id)))
    }

    /// A survey of only the sets that a name or an id stands for.
    pub(crate) async fn survey_of(&self, bases: &str) -> Result<Survey, Failure> {
        let name = self.find(bases).await?;
        match name.text.parse::<BasesId>() {
            Ok(id) if !self.has(&set_key(id)).await? => Err(unknown(bases)),
            Ok(id) => Ok(Survey::default().with_sets([id].into_iter())),
            Err(_) => {
                Ok(Survey { names: vec![name], ..Survey::default() }.with_sets([].into_iter()))
            }
        }
    }

    /// A set's manifest, unless the set has been removed since the survey. If the manifest is lost or
    /// damaged, the reason is [`Reason::Internal`].
    pub(crate) async fn surveyed_manifest(
        &self,
        SurveyedSet { id, name }: &SurveyedSet,
    ) -> Result<Option<Manifest>, Failure> {
        match self.manifest(*id).await? {
            None if self.find(name).await.is_ok_and(|now| now.ids().any(|own| own == *id)) => {
                let message = format!("stored object {} is missing", set_key(id));
                Err(Failure::new(Reason::Internal, message))
            }
            found => Ok(found),
        }
    }
}
