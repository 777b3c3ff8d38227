//! A folder that may be shared with a person's own files, and reused from run to run.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

/// Lists what was created in the folder, one path a line. Nothing else is ever deleted.
const MANIFEST: &str = ".shoal-testbed";

pub struct Folder {
    path: PathBuf,
    /// Locked for as long as the folder is in use.
    manifest: File,
}

impl Folder {
    /// Takes the folder, and clears what an earlier run created in it.
    pub fn open(path: &Path) -> Result<Self> {
        Self::take(path).with_context(|| format!("cannot use the folder {}", path.display()))
    }

    fn take(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        let path = path.canonicalize()?;
        let manifest = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path.join(MANIFEST))?;
        match manifest.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!("another run is using it"),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        for entry in io::read_to_string(&manifest)?.lines() {
            ensure!(is_inside(entry), "{MANIFEST} has a stray line: {entry:?}");
            remove(&path.join(entry)).with_context(|| format!("cannot remove {entry}"))?;
        }
        manifest.set_len(0)?;
        Ok(Self { path, manifest })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Records `entry` as ours, before it is created. Refuses one that is already there.
    pub fn claim(&self, entry: &str) -> Result<PathBuf> {
        ensure!(is_inside(entry), "{entry:?} is not a path in the folder");
        let path = self.path.join(entry);
        ensure!(
            path.symlink_metadata().is_err(),
            "{} is in the way; move it, or use another folder",
            path.display()
        );
        fs::create_dir_all(path.parent().unwrap_or(&self.path))
            .and_then(|()| (&self.manifest).write_all(format!("{entry}\n").as_bytes()))
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing is not enough: a child being spawned on another thread briefly shares the lock.
        let _ = self.manifest.unlock();
    }
}

fn is_inside(entry: &str) -> bool {
    let mut parts = Path::new(entry).components();
    !entry.is_empty() && parts.all(|part| matches!(part, Component::Normal(_)))
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reuse_clears_only_what_the_earlier_run_created() {
        let dir = tempfile::tempdir().unwrap();
        let ours = Folder::open(dir.path()).unwrap().claim("logs/a").unwrap();
        let theirs = dir.path().join("logs/notes");
        fs::write(&ours, "").unwrap();
        fs::write(&theirs, "").unwrap();

        let folder = Folder::open(dir.path()).unwrap();
        assert!(!ours.exists());
        let refusal = folder.claim("logs/notes").unwrap_err().to_string();
        assert!(refusal.contains("logs/notes is in the way"), "{refusal}");

        drop(folder);
        Folder::open(dir.path()).unwrap();
        assert!(theirs.exists());
    }

    #[test]
    fn a_folder_in_use_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let _first = Folder::open(dir.path()).unwrap();
        let refusal = Folder::open(dir.path()).err().unwrap();
        assert_eq!(refusal.root_cause().to_string(), "another run is using it");
    }

    #[test]
    fn a_damaged_manifest_deletes_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let (inner, outer) = (dir.path().join("inner"), dir.path().join("outer"));
        fs::create_dir(&inner).unwrap();
        fs::write(&outer, "").unwrap();
        for line in ["\n", ".\n", "../outer\n"] {
            fs::write(inner.join(MANIFEST), line).unwrap();
            assert!(Folder::open(&inner).is_err());
            assert!(inner.exists() && outer.exists());
        }
    }
}
