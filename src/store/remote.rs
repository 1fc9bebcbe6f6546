//! Object stores. The async client is driven from the calling worker, so the pipeline stays synchronous.

use parking_lot::Mutex;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use tokio::runtime::Runtime;

use super::{Entry, Location, Place, ReadAt, Upload};
use crate::error::{At, Error, Result};

/// Bytes per request. S3 wants at least 5 MiB in every part but the last.
const UPLOAD_PART_BYTES: usize = 8 << 20;
const READ_REQUEST_BYTES: usize = 2 << 20;
/// Requests that one worker keeps in flight.
const CONCURRENCY: usize = 4;

#[derive(Clone)]
pub struct Remote {
    bucket: Arc<Bucket>,
    path: Path,
}

struct Bucket {
    url: String,
    store: Box<dyn ObjectStore>,
    runtime: Runtime,
}

/// Clients are shared so that credentials are fetched once. The process ID is in the key, because the
/// threads of a runtime do not survive the `fork` of a Python process pool.
static BUCKETS: LazyLock<Mutex<Buckets>> = LazyLock::new(Mutex::default);
type Buckets = HashMap<(u32, String), Arc<Bucket>>;

impl Bucket {
    fn connect(url: &str) -> io::Result<Self> {
        let retry = RetryConfig { retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
        let store: Box<dyn ObjectStore> = match &url[..2] {
            "s3" => Box::new(AmazonS3Builder::from_env().with_url(url).with_retry(retry).build().map_err(redact)?),
            "gs" => {
                Box::new(GoogleCloudStorageBuilder::from_env().with_url(url).with_retry(retry).build().map_err(redact)?)
            }
            _ => Box::new(MicrosoftAzureBuilder::from_env().with_url(url).with_retry(retry).build().map_err(redact)?),
        };
        Ok(Self { url: url.to_owned(), store, runtime: Runtime::new()? })
    }
}

/// Keeps a client error's cause, without the query strings and response bodies that can echo credentials.
fn redact(error: object_store::Error) -> io::Error {
    let text = error.to_string();
    let before_body = text.split(['<', '{', '\n']).next().unwrap_or_default();
    let words: Vec<_> = before_body.split_whitespace().filter_map(|word| word.split('?').next()).collect();
    io::Error::new(io::Error::from(error).kind(), words.join(" ").trim_end_matches(':'))
}

impl Remote {
    pub fn parse(url: &str) -> Result<Location> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name.contains(['@', ':']) || rest.contains('?') {
            let advice = "a URL names only a bucket and a key: put credentials and endpoints in the environment";
            return Err(Error::InvalidOption(advice.into()));
        }
        let root = format!("{scheme}://{name}");
        let mut buckets = BUCKETS.lock();
        let id = (std::process::id(), root);
        let bucket = match buckets.get(&id) {
            Some(bucket) => bucket.clone(),
            None => Arc::new(Bucket::connect(&id.1).at(url)?),
        };
        buckets.insert(id, bucket.clone());
        let path = Path::parse(key).map_err(io::Error::other).at(url)?;
        Ok(Location(Arc::new(Self { bucket, path })))
    }

    fn with_path(&self, path: Path) -> Location {
        Location(Arc::new(Self { bucket: self.bucket.clone(), path }))
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        self.bucket.runtime.block_on(request).map_err(redact)
    }
}

impl Place for Remote {
    fn join(&self, name: &str) -> Location {
        // Parsing keeps a name as it is spelled; joining would escape it.
        self.with_path(Path::parse(format!("{}/{name}", self.path)).unwrap_or_else(|_| self.path.clone().join(name)))
    }

    fn parent(&self) -> Option<Location> {
        self.path.parent().map(|parent| self.with_path(parent))
    }

    fn name(&self) -> String {
        self.path.filename().unwrap_or(&self.bucket.url[5..]).to_owned()
    }

    fn local_path(&self) -> Option<&std::path::Path> {
        None
    }

    fn resolve(&self) -> Result<Location> {
        Ok(self.with_path(self.path.clone()))
    }

    fn size(&self) -> Result<Option<u64>> {
        if self.path.is_root() {
            return Ok(None);
        }
        match self.wait(self.bucket.store.head(&self.path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            // Some servers describe a directory as an object without content or a version.
            head => head.map(|object| (object.size > 0 || object.e_tag.is_some()).then_some(object.size)).at(self),
        }
    }

    fn list(&self, depth: usize, _unreadable: &mut dyn FnMut(Error) -> Result<()>) -> Result<Vec<Entry>> {
        let (store, prefix) = (&self.bucket.store, Some(&self.path));
        let mut objects = match depth {
            1 => self.wait(store.list_with_delimiter(prefix)).at(self)?.objects,
            _ => self.wait(store.list(prefix).try_collect()).at(self)?,
        };
        objects.retain(|object| object.location != self.path);
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(objects
            .into_iter()
            .map(|object| Entry { size: object.size, location: self.with_path(object.location) })
            .collect())
    }

    fn open(&self) -> Result<Box<dyn ReadAt>> {
        Ok(Box::new(self.clone()))
    }

    fn create(&self, _staging: &Location) -> Result<Box<dyn Upload>> {
        Ok(Box::new(ObjectUpload { target: self.clone(), head: Vec::new(), parts: None }))
    }

    fn remove(&self) -> Result<()> {
        match self.wait(self.bucket.store.delete(&self.path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            deleted => deleted.at(self),
        }
    }

    fn lock(&self) -> Result<Option<std::fs::File>> {
        Ok(None)
    }
}

impl Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.bucket.url, self.path)
    }
}

impl ReadAt for Remote {
    fn read_at(&mut self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let mut pieces: Vec<_> =
            (offset..).step_by(READ_REQUEST_BYTES).zip(into.chunks_mut(READ_REQUEST_BYTES)).collect();
        for pieces in pieces.chunks_mut(CONCURRENCY) {
            let get = |(start, piece): &(u64, &mut [u8])| {
                self.bucket.store.get_range(&self.path, *start..*start + piece.len() as u64)
            };
            let bodies = self.wait(try_join_all(pieces.iter().map(get)))?;
            for (body, (_, piece)) in bodies.iter().zip(pieces) {
                io::Read::read_exact(&mut &body[..], piece)?;
            }
        }
        Ok(())
    }

    fn block_bytes(&self) -> usize {
        READ_REQUEST_BYTES * CONCURRENCY
    }
}

/// One request for a small object, and a multipart upload for a large one. Neither is visible until it ends.
struct ObjectUpload {
    target: Remote,
    head: Vec<u8>,
    parts: Option<WriteMultipart>,
}

impl Write for ObjectUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(UPLOAD_PART_BYTES)];
        let target = &self.target;
        self.head.extend_from_slice(bytes);
        if self.head.len() >= UPLOAD_PART_BYTES {
            let parts = match &mut self.parts {
                Some(parts) => parts,
                None => {
                    let upload = target.wait(target.bucket.store.put_multipart(&target.path))?;
                    self.parts.insert(WriteMultipart::new_with_chunk_size(upload, UPLOAD_PART_BYTES))
                }
            };
            target.wait(async {
                parts.put(std::mem::take(&mut self.head).into());
                parts.wait_for_capacity(CONCURRENCY / 2).await
            })?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for ObjectUpload {
    fn commit(&mut self) -> io::Result<()> {
        let rest = std::mem::take(&mut self.head);
        let (parts, target) = (self.parts.take(), &self.target);
        let finished = target.wait(async {
            let Some(mut parts) = parts else { return target.bucket.store.put(&target.path, rest.into()).await };
            parts.put(rest.into());
            parts.finish().await
        });
        finished.map(drop)
    }
}

impl Drop for ObjectUpload {
    fn drop(&mut self) {
        // Stores bill for abandoned parts. The error that led here matters more than one from aborting.
        if let Some(parts) = self.parts.take() {
            let _ = self.target.wait(parts.abort());
        }
    }
}
