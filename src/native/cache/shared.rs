//! One repository in the folder that huggingface_hub keeps: blobs by their hash, and links to them by commit and path.

use crate::store::{Listing, hex, is_hash};
use sha1::Digest;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The hub keeps larger files in LFS, and names those by SHA-256.
const MAX_GIT_BYTES: u64 = 10_000_000;

pub struct SharedRepository(PathBuf);

impl SharedRepository {
    pub fn new(cache: &Path, name: &str) -> Self {
        Self(cache.join(format!("models--{}", name.replace('/', "--"))))
    }

    pub fn file(&self, commit: &str, name: &str) -> PathBuf {
        self.0.join("snapshots").join(commit).join(name)
    }

    /// Whether a file has the given SHA-256, or else the hash that its blob is named for.
    pub fn is_sound(path: &Path, sha256: Option<&str>) -> bool {
        let blob = fs::read_link(path).ok().and_then(|blob| Some(blob.file_name()?.to_str()?.to_owned()));
        match sha256.or(blob.as_deref()).filter(|hash| is_hash(hash, 64) || is_hash(hash, 40)) {
            Some(expected) => blob_name(path, expected.len() == 64).is_ok_and(|found| found == expected),
            None => path.is_file(),
        }
    }

    /// Moves a whole file in. `branch` then points to `commit`, unless that was there before.
    pub fn add(&self, own: &Path, commit: &str, name: &str, sha256: Option<&str>, branch: &str) -> io::Result<()> {
        let (link, reference) = (self.file(commit, name), self.0.join("refs").join(branch));
        let is_news = branch != commit && !(reference.exists() && self.file(commit, "").exists());
        let hash = match sha256 {
            Some(hash) => hash.to_owned(),
            None => blob_name(own, own.metadata()?.len() > MAX_GIT_BYTES)?,
        };
        let blob = self.0.join("blobs").join(&hash);
        move_file(own, &blob)?;
        make_parent(&link)?;
        _ = fs::remove_file(&link);
        let relative = Path::new(&"../".repeat(1 + name.split('/').count())).join("blobs").join(hash);
        // Where links are not allowed, huggingface_hub too keeps the file itself in the snapshot.
        symlink(&relative, &link).or_else(|_| move_file(&blob, &link))?;
        if is_news {
            make_parent(&reference)?;
            fs::write(reference, commit)?;
        }
        Ok(())
    }

    pub fn listing(&self, branch: &str) -> Option<Listing> {
        let commit = fs::read_to_string(self.0.join("refs").join(branch)).unwrap_or_else(|_| branch.to_owned());
        let commit = Some(commit.trim().to_owned()).filter(|commit| is_hash(commit, 40))?;
        let (mut files, mut folders) = (BTreeMap::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for entry in self.file(&commit, &folder).read_dir().ok()?.flatten() {
                let name = format!("{folder}{}", entry.file_name().to_string_lossy());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(name + "/");
                } else {
                    files.insert(name, None);
                }
            }
        }
        Some(Listing { revision: Some(commit), files: Some(files), is_local: true })
    }
}

/// The SHA-256 of the file, or git's name for it.
fn blob_name(path: &Path, is_lfs: bool) -> io::Result<String> {
    fn digest(mut hash: impl Digest, mut file: File) -> io::Result<String> {
        let mut piece = vec![0; 1 << 20];
        while let count @ 1.. = file.read(&mut piece)? {
            hash.update(&piece[..count]);
        }
        Ok(hex(&hash.finalize()))
    }
    let file = File::open(path)?;
    match is_lfs {
        true => digest(sha2::Sha256::new(), file),
        false => digest(sha1::Sha1::new_with_prefix(format!("blob {}\0", file.metadata()?.len())), file),
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Others never see a part of it, even if it comes from another disk.
fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    make_parent(to)?;
    fs::rename(from, to).or_else(|_| {
        let copy = to.with_added_extension("samebit.incomplete");
        fs::copy(from, &copy).and_then(|_| fs::rename(&copy, to)).and_then(|()| fs::remove_file(from))
    })
}

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
