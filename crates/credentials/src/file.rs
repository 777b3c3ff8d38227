//! Reads files, and only those under the administrator's root folder.

use std::{
    io,
    path::{Component, Path},
};

use tokio::{fs, io::AsyncReadExt};

const MAX_BYTES: u64 = 1 << 20;

/// Links are followed, since a mounted Secret is made of them, but must end under `root`.
pub(crate) async fn read(root: &Path, path: &Path) -> io::Result<String> {
    let outside = || io::Error::other("it is not under the root folder");
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if !path.components().all(descends) {
        return Err(outside());
    }
    let root = fs::canonicalize(root).await?;
    let path = fs::canonicalize(root.join(path)).await?;
    if !path.starts_with(&root) {
        return Err(outside());
    }
    // Opening a pipe would wait for ever.
    if !fs::metadata(&path).await?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut text = String::new();
    let mut file = fs::File::open(path).await?.take(MAX_BYTES + 1);
    file.read_to_string(&mut text).await?;
    if file.limit() == 0 {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[tokio::test]
    async fn only_regular_files_of_bounded_size_under_the_root_are_read() {
        let folder = tempfile::tempdir().unwrap();
        let (root, beside) = (folder.path().join("auth"), folder.path().join("auth2"));
        fs::create_dir_all(root.join("..data")).unwrap();
        fs::write(root.join("..data/mounted"), "inside").unwrap();
        fs::write(root.join("large"), vec![b' '; MAX_BYTES as usize + 1]).unwrap();
        fs::write(&beside, "outside").unwrap();
        symlink("..data/mounted", root.join("mounted")).unwrap();
        symlink("../auth2", root.join("link")).unwrap();
        symlink(folder.path(), root.join("up")).unwrap();

        assert_eq!(read(&root, "mounted".as_ref()).await.unwrap(), "inside");
        let outside = "it is not under the root folder";
        for (path, expected) in [
            ("../auth2", outside),
            (beside.to_str().unwrap(), outside),
            ("link", outside),
            ("up/auth2", outside),
            ("..data", "it is not a regular file"),
            ("large", "it is larger than 1 MiB"),
        ] {
            let error = read(&root, path.as_ref()).await.unwrap_err();
            assert_eq!(error.to_string(), expected, "{path}");
        }
    }
}
