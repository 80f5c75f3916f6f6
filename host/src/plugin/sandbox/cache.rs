//! Keeps compiled code on disk, and loads only what matches its checksum. Whoever can write there can run code in the
//! host, so the folder must be private.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, File, MetadataExt};
use cap_tempfile::TempFile;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// The oldest entries go once the cache holds more than this.
const MAX_BYTES: u64 = 1 << 30;

pub struct Cache {
    dir: Dir,
    engine: u64,
    _temporary: Option<tempfile::TempDir>,
}

impl Cache {
    /// With no folder, the cache lasts as long as this value.
    pub fn open(parent: Option<PathBuf>, engine: &Engine) -> Result<Self> {
        let (parent, temporary) = match parent {
            Some(parent) => (parent, None),
            None => tempfile::tempdir()
                .map(|dir| (dir.path().into(), Some(dir)))
                .context("cannot make a cache; set --cache-dir")?,
        };
        let dir = private_dir(&parent.join("compiled"))?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { dir, engine: hasher.finish(), _temporary: temporary })
    }

    fn entry(&self, digest: &str) -> String {
        format!("{}-{:016x}", digest.replace(':', "-"), self.engine)
    }

    /// None if the entry is missing or damaged.
    pub fn load(&self, engine: &Engine, digest: &str) -> Option<Result<Component>> {
        let entry = self.entry(digest);
        let mut file = self.dir.open(format!("{entry}.cwasm")).ok()?;
        (self.dir.read_to_string(format!("{entry}.sum")).ok()? == checksum(&entry, &mut file).ok()?).then(|| {
            // SAFETY: the file is in a folder that only this user can write to, and matches the
            // checksum taken of this engine's own output. Entries are replaced by renaming, never
            // written in place, so the mapping cannot change.
            unsafe { Component::deserialize_file(engine, format!("/dev/fd/{}", file.as_raw_fd())) }.map_err(Into::into)
        })
    }

    /// A nameless file for a compiler's output.
    pub fn draft(&self) -> std::io::Result<File> {
        TempFile::new_anonymous(&self.dir)
    }

    pub fn commit(&self, digest: &str, mut draft: File) -> std::io::Result<()> {
        evict(&self.dir);
        let entry = self.entry(digest);
        let (mut code, mut sum) = (TempFile::new(&self.dir)?, TempFile::new(&self.dir)?);
        sum.write_all(checksum(&entry, &mut draft)?.as_bytes())?;
        draft.rewind()?;
        std::io::copy(&mut draft, &mut code)?;
        code.replace(format!("{entry}.cwasm"))?;
        sum.replace(format!("{entry}.sum"))
    }
}

/// Makes or opens a folder that no other user can write to.
pub fn private_dir(path: &std::path::Path) -> Result<Dir> {
    let open = || {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        Dir::open_ambient_dir(path, cap_std::ambient_authority())
    };
    let dir = open().with_context(|| format!("cannot open the cache {}; set --cache-dir", path.display()))?;
    let metadata = dir.dir_metadata()?;
    ensure!(
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0,
        "others can write to the cache {}, which holds native code; remove it or set --cache-dir",
        path.display()
    );
    Ok(dir)
}

/// Removes the oldest files past the limit. Code that is in use stays mapped when its file goes.
pub fn evict(dir: &Dir) {
    let Ok(entries) = dir.entries() else { return };
    let describe =
        |entry: cap_std::fs::DirEntry| entry.metadata().ok().map(|meta| (meta.mtime(), meta.len(), entry.file_name()));
    let mut files: Vec<_> = entries.filter_map(|entry| describe(entry.ok()?)).collect();
    files.sort();
    let mut total = 0;
    for (_, size, name) in files.into_iter().rev() {
        total += size;
        if total > MAX_BYTES {
            dir.remove_file(name).ok();
        }
    }
}

/// Covers the entry's name, so that one module's code cannot stand in for another's.
fn checksum(entry: &str, file: &mut File) -> std::io::Result<String> {
    let mut hasher = Sha256::new_with_prefix(entry);
    file.rewind()?;
    std::io::copy(file, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}
