//! Where bytes live. Everything above this module treats a local path and an object store alike.

mod local;
#[cfg(feature = "cloud")]
mod remote;

use std::fmt::{self, Debug, Display};
use std::io::{self, Write};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use crate::error::{At, Error, Result};

/// A file or directory, which need not exist.
#[derive(Clone)]
pub struct Location(Arc<dyn Place>);

/// A file, and its size when it was listed. Nothing reads past that size, so a growing file holds still.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub location: Location,
    pub size: u64,
}

/// The operations that each kind of storage provides.
pub trait Place: Display + Send + Sync {
    fn join(&self, name: &str) -> Location;
    fn parent(&self) -> Option<Location>;
    fn name(&self) -> String;
    fn local_path(&self) -> Option<&Path>;
    /// The same place under its one absolute name. It must exist.
    fn resolve(&self) -> Result<Location>;
    /// `None` unless this is a file.
    fn size(&self) -> Result<Option<u64>>;
    /// The files at most `depth` levels down, sorted. A missing directory is empty.
    /// `unreadable` decides whether a subdirectory that cannot be listed fails the listing.
    fn list(&self, depth: usize, unreadable: &mut dyn FnMut(Error) -> Result<()>) -> Result<Vec<Entry>>;
    fn open(&self) -> Result<Box<dyn ReadAt>>;
    /// Starts a file that appears whole or not at all. Unfinished bytes may wait in `staging`.
    fn create(&self, staging: &Location) -> Result<Box<dyn Upload>>;
    /// Removing a missing file succeeds.
    fn remove(&self) -> Result<()>;
    /// Waits for the lock of this name, where the storage has locks. It ends with the handle or the process.
    fn lock(&self) -> Result<Option<std::fs::File>>;
}

/// An open file.
pub trait ReadAt: Send {
    fn read_at(&mut self, offset: u64, into: &mut [u8]) -> io::Result<()>;
    /// How many bytes one read should ask for.
    fn block_bytes(&self) -> usize;
}

/// A file being written. Dropping it leaves nothing behind.
pub trait Upload: Write + Send {
    /// Makes the file durable and visible, in place of any file of that name.
    fn commit(&mut self) -> io::Result<()>;
}

impl Location {
    /// Reads a user's path, or an `s3://`, `gs://` or `az://` URL.
    pub fn parse(text: impl AsRef<Path>) -> Result<Self> {
        let path = text.as_ref();
        match path.to_str().and_then(|text| Some((text, text.split_once("://")?.0))) {
            #[cfg(feature = "cloud")]
            Some((url, "s3" | "gs" | "az")) => remote::Remote::parse(url),
            Some((_, scheme)) if scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
                let known = if cfg!(feature = "cloud") { "a path, s3://, gs:// or az://" } else { "a local path" };
                Err(Error::InvalidOption(format!("{scheme}:// is not supported: use {known}")))
            }
            _ => Ok(Self::local(path)),
        }
    }

    pub fn local(path: impl AsRef<Path>) -> Self {
        Self(Arc::new(local::Local(path.as_ref().to_owned())))
    }

    /// The directory that holds it, which for a bare name is the current one.
    pub fn directory(&self) -> Self {
        self.parent().filter(|parent| !parent.to_string().is_empty()).unwrap_or(Self::local("."))
    }

    /// The file as it is now, if there is one.
    pub fn entry(&self) -> Result<Option<Entry>> {
        Ok(self.size()?.map(|size| Entry { location: self.clone(), size }))
    }

    pub fn write(&self, staging: &Location, content: &[u8]) -> Result<()> {
        let mut upload = self.create(staging)?;
        upload.write_all(content).and_then(|()| upload.commit()).at(self)
    }
}

impl Entry {
    pub fn read(&self, bytes: std::ops::Range<u64>) -> Result<Vec<u8>> {
        let mut content = vec![0; (bytes.end - bytes.start) as usize];
        if !content.is_empty() {
            self.location.open()?.read_at(bytes.start, &mut content).at(&self.location)?;
        }
        Ok(content)
    }

    pub fn read_all(&self) -> Result<Vec<u8>> {
        self.read(0..self.size)
    }
}

impl Deref for Location {
    type Target = dyn Place;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}
