//! Names: which are allowed, and which set each stands for.

use bucketworks_curves::BasesId;
use bucketworks_proto::{Failure, Reason};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;

use super::{Catalog, failure, lock::Lock, skip_damaged};
use crate::manifest::StoredName;

const NAME_LIMIT: usize = 128;
/// How many names a listing reads at once.
const READS: usize = 16;

/// Hashed, so that a name such as `..` is no path, and names may differ in case on any file system.
pub(super) fn name_key(name: &str) -> String {
    format!("names/{}", blake3::hash(name.as_bytes()))
}

pub(crate) fn check_name(name: &str) -> Result<(), Failure> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if name.is_empty() || name.len() > NAME_LIMIT || !name.bytes().all(allowed) {
        return Err(Failure::invalid(format!(
            "a name has 1 to {NAME_LIMIT} characters from A-Z, a-z, 0-9, '.', '_' and '-'"
        )));
    }
    if name.parse::<BasesId>().is_ok() {
        return Err(Failure::invalid("a name of 64 hex digits would be taken for an id"));
    }
    Ok(())
}

impl Catalog {
    /// Refuses a name that stands for points other than `id`'s.
    pub(crate) async fn check_unclaimed(&self, name: &str, id: BasesId) -> Result<(), Failure> {
        match self.named(name).await? {
            Some(other) if other != id => {
                let message = format!("the name {name:?} stands for other points ({other})");
                Err(Failure::new(Reason::NameTaken, message))
            }
            _ => Ok(()),
        }
    }

    /// Makes a name stand for a set. `lock` covers both.
    pub(super) async fn bind(
        &self,
        lock: &Lock<'_>,
        name: &str,
        id: BasesId,
        replace: bool,
    ) -> Result<(), Failure> {
        let (key, stored) =
            (name_key(name), StoredName { name: name.to_owned(), id: id.to_string() });
        if replace {
            lock.write(self.store.put(&key, stored.encode_to_vec().into())).await
        } else if lock.write(self.store.create(&key, stored.encode_to_vec().into())).await? {
            Ok(())
        } else {
            self.check_unclaimed(name, id).await
        }
    }

    pub(super) async fn named(&self, name: &str) -> Result<Option<BasesId>, Failure> {
        check_name(name)?;
        self.read(&name_key(name), |bytes| StoredName::decode(bytes).ok()?.id.parse().ok()).await
    }

    pub(super) async fn names(&self) -> Result<Vec<StoredName>, Failure> {
        let entries = self.store.list("names").await.map_err(failure)?;
        let reads = entries.into_iter().map(|entry| async move {
            skip_damaged(self.read(&entry.key, |bytes| StoredName::decode(bytes).ok()).await)
        });
        let names: Vec<_> = stream::iter(reads).buffer_unordered(READS).try_collect().await?;
        let mut names: Vec<_> = names.into_iter().flatten().collect();
        names.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(names)
    }
}

#[cfg(test)]
mod tests {
    use bucketworks_store::Store;

    use super::*;
    use crate::catalog::interleavings::{add, set};

    #[tokio::test]
    async fn a_damaged_name_hides_only_itself() {
        let catalog = Catalog::new(Store::open("memory:").unwrap());
        add(&catalog, set(0), "sound", false).await.unwrap();
        catalog.store.put(&name_key("damaged"), vec![0xff].into()).await.unwrap();
        assert_eq!(catalog.names().await.unwrap().len(), 1);
        assert_eq!(catalog.named("damaged").await.unwrap_err().reason, Reason::Internal);
    }
}
