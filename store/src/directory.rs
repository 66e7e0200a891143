//! What a store in a directory needs beyond `object_store`: deletions that last, and clearing away
//! the files of writes that a crash cut short.
//!
//! A blob is written to the file `<key>#<number>`, synced, and then renamed. Listings do not show
//! such staged files.

use std::{
    fs::{self, File},
    io::{self, ErrorKind::NotFound},
    path::{Path, PathBuf},
    time::SystemTime,
};

use object_store::local::LocalFileSystem;
use tokio::task::spawn_blocking;

use crate::{Error, marks, medium::StoreMedium};

pub(crate) struct Directory(PathBuf);

/// Makes the directory if need be.
pub(crate) fn open(path: PathBuf) -> Result<StoreMedium, Error> {
    fs::create_dir_all(&path).map_err(Error::Directory)?;
    // A read-only directory must still open. Any other fault shows at the first mark.
    fs::create_dir(path.join(marks::FOLDER)).ok();
    let files = LocalFileSystem::new_with_prefix(&path)?;
    let blobs = Box::new(files.clone().with_automatic_cleanup(true).with_fsync(true));
    Ok(StoreMedium::Objects { blobs, marks: Box::new(files), directory: Some(Directory(path)) })
}

impl Directory {
    /// Syncs the folder that held a deleted blob. Otherwise a power cut could keep a later deletion
    /// and undo this one, and so bring back a name without its set.
    pub(crate) async fn sync_deletion(&self, key: &str) -> Result<(), Error> {
        let file = self.0.join(key);
        // A folder goes with its last blob, and then it is the folder above that has changed.
        let sync = move || {
            let mut folders = file.ancestors().skip(1).map(File::open);
            let nearest = folders.find(|folder| !folder.as_ref().is_err_and(is_gone));
            nearest.map_or(Ok(()), |folder| folder?.sync_all())
        };
        spawn_blocking(sync).await?.map_err(Error::Directory)
    }

    pub(crate) async fn sweep(&self, folder: &str, cutoff: SystemTime) -> Result<(), Error> {
        let folder = self.0.join(folder);
        spawn_blocking(move || unless_gone(sweep(&folder, cutoff))).await?.map_err(Error::Directory)
    }
}

fn is_gone(error: &io::Error) -> bool {
    error.kind() == NotFound
}

/// Ignores that a file is not found, since other processes rename and delete files all the while.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if is_gone(&error) { Ok(()) } else { Err(error) })
}

fn is_staged(file: &Path) -> bool {
    let number = file.file_name().and_then(|name| name.to_str()?.split_once('#'));
    number.is_some_and(|(_, number)| number.parse::<u64>().is_ok())
}

fn sweep(folder: &Path, cutoff: SystemTime) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let visit = || {
            let is_old = || Ok::<_, io::Error>(entry.metadata()?.modified()? <= cutoff);
            if entry.file_type()?.is_dir() {
                let was_idle = is_old()?;
                sweep(&path, cutoff)?;
                if was_idle {
                    // This fails unless the folder is empty.
                    fs::remove_dir(&path).ok();
                }
            } else if is_staged(&path) && is_old()? {
                fs::remove_file(&path)?;
            }
            Ok(())
        };
        unless_gone(visit())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::Store;

    #[tokio::test]
    async fn the_sweep_takes_only_old_staged_files_of_its_folder() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(&format!("file://{}", directory.path().display())).unwrap();
        let files = ["a/b/blob", "a/b/blob#1", "a/c/first#12", "a/notes#draft", "other/file#1"];
        let paths = files.map(|file| directory.path().join(file));
        for path in &paths {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "content").unwrap();
        }
        let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
        for (cutoff, left) in
            [(now - hour, [true; 5]), (now + hour, [true, false, false, true, true])]
        {
            store.sweep_staged("a", cutoff).await.unwrap();
            store.sweep_staged("absent", cutoff).await.unwrap();
            assert_eq!(paths.each_ref().map(|path| path.exists()), left);
        }
        assert!(!directory.path().join("a/c").exists());
    }
}
