//! Where a backup is: a directory, or a prefix in S3-compatible storage.

use std::sync::Arc;

use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::runtime::Runtime;

use super::exit::Exit;
use crate::runtime::Archive;
use crate::task::Failure;

pub struct Folder {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    runtime: Runtime,
}

impl Folder {
    /// `place` is a directory's path, or `s3://BUCKET/PREFIX`. The `AWS_` variables say how to reach a bucket.
    pub fn open(place: &str) -> Result<Self, Exit> {
        let unusable = |error: &dyn std::error::Error| Exit::Usage(format!("cannot use {place}: {error}"));
        let (store, prefix): (Arc<dyn ObjectStore>, _) = match place.split_once("://") {
            Some(("s3", rest)) => {
                let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
                let store = AmazonS3Builder::from_env().with_bucket_name(bucket).build();
                (Arc::new(store.map_err(|error| unusable(&error))?), Path::parse(prefix))
            }
            Some((scheme, _)) => {
                return Err(Exit::Usage(format!("a backup is in a directory or at s3://, and not at {scheme}://")));
            }
            None => (Arc::new(LocalFileSystem::new().with_fsync(true)), Path::from_absolute_path(resolved(place)?)),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { store, prefix: prefix.map_err(|error| unusable(&error))?, runtime })
    }
}

/// With no `..`, which the store refuses. The directory need not exist yet.
fn resolved(place: &str) -> std::io::Result<std::path::PathBuf> {
    let path = std::path::absolute(place)?;
    let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&path);
    Ok(existing.canonicalize()?.join(path.strip_prefix(existing).unwrap_or(&path)))
}

impl Archive for Folder {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Failure> {
        let written = self.runtime.block_on(self.store.put(&self.prefix.clone().join(name), bytes.into()));
        written.map(drop).map_err(|error| Failure::Fatal(format!("cannot write {name}: {error}")))
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Failure> {
        match self.runtime.block_on(async { self.store.get(&self.prefix.clone().join(name)).await?.bytes().await }) {
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(Failure::Fatal(format!("cannot read {name}: {error}"))),
        }
    }
}
