//! Files that flags name, and that are read again when they change.
//!
//! Contents are compared, since Kubernetes replaces a file by swapping a link above it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_BYTES: usize = 4 << 20;
const LOOK_PAUSE: Duration = Duration::from_millis(500);
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A file as it was when it was read.
#[derive(Clone, PartialEq, Eq)]
pub struct SettingFile {
    /// Its flag and path.
    pub place: String,
    path: PathBuf,
    pub bytes: Vec<u8>,
}

/// These files hold secrets, so a reason never quotes one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {reason}")]
pub struct FileError {
    place: String,
    reason: String,
}

impl SettingFile {
    pub fn read(flag: &str, path: &Path) -> Result<Self, FileError> {
        let unread = Self { place: format!("{flag} {}", path.display()), path: path.to_owned(), bytes: Vec::new() };
        unread.read_again()
    }

    fn read_again(&self) -> Result<Self, FileError> {
        let mut bytes = Vec::new();
        let read = File::open(&self.path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| self.error(error.to_string()))? > MAX_BYTES {
            return Err(self.error(format!("it has over {MAX_BYTES} bytes")));
        }
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        Ok(Self { place: self.place.clone(), path: self.path.clone(), bytes })
    }

    pub fn error(&self, reason: impl Into<String>) -> FileError {
        FileError { place: self.place.clone(), reason: reason.into() }
    }
}

/// Calls `apply` once for each change to the files, for as long as the process runs. It gets them in the same order.
pub fn watch(files: Vec<SettingFile>, apply: impl Fn(&[SettingFile]) -> Result<(), FileError> + Send + 'static) {
    std::thread::spawn(move || {
        let places = Vec::from_iter(files.iter().map(|file| file.place.as_str())).join(" and ");
        let mut tried: Result<Vec<SettingFile>, FileError> = Ok(files.clone());
        let mut previous = tried.clone();
        loop {
            std::thread::sleep(LOOK_PAUSE);
            let current: Result<Vec<SettingFile>, FileError> = files.iter().map(SettingFile::read_again).collect();
            // The first part of a file can be valid, so one that is still being written must be left alone.
            let has_settled = current == previous;
            if has_settled && current != tried {
                tried = current.clone();
                match current.clone().and_then(|changed| apply(&changed)) {
                    Ok(()) => tracing::info!("read {places} again"),
                    Err(error) => tracing::warn!("{error}; what was read before stays in use"),
                }
            }
            previous = current;
        }
    });
}
