//! Proving keys: several sets under one name.

use std::collections::HashMap;

use bucketworks_proto::{Failure, Reason, v1};

use crate::{
    BaseSet, Client, Error, Points, Upload,
    bases::{Service, base_set},
    upload::{RESENDS, Registered},
};

/// A name for several sets, which are the sections of a proving key. A job names the section `a` of
/// the key `v7` as `v7/a`, or by its id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Key {
    /// Its name.
    pub name: String,
    /// The name and the set of each section, in the order of the names.
    pub sections: Vec<(String, BaseSet)>,
}

fn key(key: Option<v1::Key>) -> Result<Key, Error> {
    let v1::Key { name, sections } =
        key.ok_or_else(|| Failure::new(Reason::Internal, "the reply has no key"))?;
    let section = |v1::KeySection { name, bases }| Ok((name, base_set(bases)?));
    Ok(Key { name, sections: sections.into_iter().map(section).collect::<Result<_, Error>>()? })
}

/// A section is uploaded without a name.
pub(crate) fn section_header(points: &Points, upload: &Upload) -> v1::UploadHeader {
    v1::UploadHeader { points: Some(points.announce(upload.check)), ..Default::default() }
}

/// Says which section an error about a point is in.
pub(crate) fn in_section(error: Error, section: &str) -> Error {
    match error {
        Error::Failed(failure) if failure.index.is_some() => {
            failure.within(format_args!("section `{section}`")).into()
        }
        other => other,
    }
}

impl Client {
    /// Stores each section as [`Self::add_bases`] does, and then gives them all the name in `upload`, in
    /// one step. Sections without points are left out. If it fails, those that are stored stay without
    /// a name, and calling it again resumes.
    pub async fn add_key(
        &self,
        sections: &[(&str, Points)],
        upload: &Upload,
    ) -> Result<Key, Error> {
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier() {
            return verifier.add_key(sections, upload).await;
        }
        let request = self.offer_key(sections, upload).await?;
        let mut sets = Vec::new();
        for (section, points) in sections.iter().filter(|(_, points)| points.count() > 0) {
            let set = self.hash(points, section_header(points, upload)).await;
            sets.push((*section, set.map_err(|error| in_section(error, section))?));
        }
        self.store_key(request, &sets, upload).await
    }

    /// Stores the hashed sections of a key that has been offered, and names them.
    pub(crate) async fn store_key(
        &self,
        mut request: v1::NameKeyRequest,
        sets: &[(&str, Registered)],
        upload: &Upload,
    ) -> Result<Key, Error> {
        request.sections.extend(sets.iter().map(|(name, set)| (name.to_string(), set.id.clone())));
        request.replace = upload.replace;
        self.name_key(&request).await?;

        // Until the sets have the key's name, removing another of their names can delete them. They
        // are then sent again.
        let (request, mut resends) = (v1::NameKeyRequest { dry_run: false, ..request }, RESENDS);
        loop {
            for (section, set) in sets {
                let stored = self.connection.call(|link| self.upload(link, set)).await;
                stored.map_err(|error| in_section(error, section))?;
            }
            match self.name_key(&request).await {
                Err(Error::Failed(Failure {
                    reason: Reason::UnknownBases | Reason::ChunksMissing,
                    ..
                })) if resends > 0 => resends -= 1,
                named => return key(named?),
            }
        }
    }

    /// Hashing reads every point, so this first lets the server refuse the token or the names.
    /// It returns the dry run that it has sent, whose ids are still to be filled in.
    pub(crate) async fn offer_key(
        &self,
        sections: &[(&str, Points)],
        upload: &Upload,
    ) -> Result<v1::NameKeyRequest, Error> {
        let name = upload.name.clone().ok_or_else(|| Failure::invalid("a key needs a name"))?;
        let mut ids = HashMap::new();
        for (section, _) in sections.iter().filter(|(_, points)| points.count() > 0) {
            if ids.insert(section.to_string(), "0".repeat(64)).is_some() {
                return Err(Failure::invalid("two sections have the same name").into());
            }
        }
        let request = v1::NameKeyRequest { name, sections: ids, replace: true, dry_run: true };
        self.name_key(&request).await.map(|_| request)
    }

    /// The key with this name. [`Self::remove_bases`] removes one.
    pub async fn get_key(&self, name: &str) -> Result<Key, Error> {
        let request = &v1::GetKeyRequest { name: name.to_owned() };
        let get = |mut bases: Service| async move { bases.get_key(request.clone()).await };
        let described = key(self.unary(get).await?.key)?;
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier() {
            return verifier.confirm_key(Key { name: name.to_owned(), ..described }).await;
        }
        Ok(described)
    }

    async fn name_key(&self, request: &v1::NameKeyRequest) -> Result<Option<v1::Key>, Error> {
        let name = |mut bases: Service| async move { bases.name_key(request.clone()).await };
        Ok(self.unary(name).await?.key)
    }
}
