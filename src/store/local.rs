//! The local file system. Files are read, never mapped: truncating a mapped file kills the process.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use walkdir::WalkDir;

use super::{Entry, Location, Place, ReadAt, Upload};
use crate::error::{At, Error, Result};

pub struct Local(pub PathBuf);

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

impl Local {
    fn create_parent(&self) -> Result<&Path> {
        let parent = self.0.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(parent).at(parent.display())?;
        Ok(parent)
    }
}

impl Place for Local {
    fn join(&self, name: &str) -> Location {
        Location::local(self.0.join(name))
    }

    fn parent(&self) -> Option<Location> {
        self.0.parent().map(Location::local)
    }

    fn name(&self) -> String {
        crate::text::text(self.0.file_name().unwrap_or_default().as_encoded_bytes()).into_owned()
    }

    fn local_path(&self) -> Option<&Path> {
        Some(&self.0)
    }

    fn resolve(&self) -> Result<Location> {
        dunce::canonicalize(&self.0).map(Location::local).at(self)
    }

    fn size(&self) -> Result<Option<u64>> {
        match fs::metadata(&self.0) {
            Ok(metadata) => Ok(metadata.is_file().then_some(metadata.len())),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error).at(self),
        }
    }

    fn list(&self, depth: usize, unreadable: &mut dyn FnMut(Error) -> Result<()>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for found in WalkDir::new(&self.0).max_depth(depth).follow_links(true).sort_by_file_name() {
            match found.and_then(|found| Ok((found.metadata()?, found))) {
                Ok((metadata, found)) if metadata.is_file() => {
                    entries.push(Entry { location: Location::local(found.path()), size: metadata.len() });
                }
                Err(error) if error.io_error().is_some_and(|cause| !is_absent(cause)) => {
                    let (path, depth) = (error.path().unwrap_or(&self.0).display().to_string(), error.depth());
                    let error = Error::Io { path, source: error.into_io_error().unwrap_or(ErrorKind::Other.into()) };
                    if depth == 0 { Err(error) } else { unreadable(error) }?;
                }
                // A directory, a link loop or a dangling link.
                _ => {}
            }
        }
        Ok(entries)
    }

    fn open(&self) -> Result<Box<dyn ReadAt>> {
        Ok(Box::new(File::open(&self.0).at(self)?))
    }

    fn create(&self, staging: &Location) -> Result<Box<dyn Upload>> {
        let directory = self.create_parent()?.to_owned();
        let staging = staging.local_path().unwrap_or(&directory);
        fs::create_dir_all(staging).at(staging.display())?;
        // Opened by hand so that the file gets the user's umask, not tempfile's private mode.
        let file = tempfile::Builder::new().make_in(staging, |path| File::create_new(path)).at(self)?;
        Ok(Box::new(Staged { file: BufWriter::with_capacity(64 << 10, file), directory, target: self.0.clone() }))
    }

    fn remove(&self) -> Result<()> {
        fs::remove_file(&self.0).or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) }).at(self)
    }

    fn lock(&self) -> Result<Option<File>> {
        self.create_parent()?;
        let file = File::options().create(true).append(true).read(true).open(&self.0).at(self)?;
        match file.lock() {
            Ok(()) => Ok(Some(file)),
            // Some cluster file systems are mounted without locks.
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            Err(error) => Err(error).at(self),
        }
    }
}

impl Display for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Validating is several times quicker than `Path::display`, and a listing can hold a million paths.
        crate::text::text(self.0.as_os_str().as_encoded_bytes()).fmt(f)
    }
}

impl ReadAt for File {
    fn read_at(&mut self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        self.read_exact(into)
    }

    fn block_bytes(&self) -> usize {
        // Small enough to be decoded while it is still in the core's own cache.
        128 << 10
    }
}

struct Staged {
    file: BufWriter<NamedTempFile>,
    directory: PathBuf,
    target: PathBuf,
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Upload for Staged {
    fn commit(&mut self) -> io::Result<()> {
        self.file.flush()?;
        let file = self.file.get_mut();
        file.as_file().sync_all()?;
        fs::rename(file.path(), &self.target)?;
        file.disable_cleanup(true);
        // The rename must be durable before the state that relies on it. Windows cannot open a directory.
        if cfg!(unix) { File::open(&self.directory)?.sync_all() } else { Ok(()) }
    }
}
